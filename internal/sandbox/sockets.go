package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/policy"
)

const agentVariable = "SSH_AUTH_SOCK"

// socketShares lists the granted unix sockets. agent is the real path of
// ssh-agent's, if that is one of them.
func (s *Sandbox) socketShares(c Config) (shares []layout.Share, agent string, err error) {
	agentPath := c.Environ.Get(agentVariable)
	for _, socket := range c.Policy.Files.Sockets {
		path := socket.Expand(c.Dirs.Home)
		if socket.Text == policy.SSHAgent {
			if _, err := os.Stat(agentPath); err != nil || !filepath.IsAbs(agentPath) {
				err = fmt.Errorf("%s: %s names no running ssh-agent", socket.Origin, agentVariable)
				if socket.Origin.Line == 0 {
					return nil, "", hint.Wrap(err, `start one: eval "$(ssh-agent)"`)
				}
				s.Notices = append(s.Notices, err.Error()) // a file also serves logins that have none
				continue
			}
			path = filepath.Clean(agentPath)
		}
		shares = append(shares, layout.Share{Path: path, Socket: true, Origin: socket.Origin.String()})
		granted, _ := filepath.EvalSymlinks(path) // the layout reports a bad path
		if resolved, err := filepath.EvalSymlinks(agentPath); err == nil && resolved == granted {
			agent = resolved
		}
	}
	return shares, agent, nil
}
