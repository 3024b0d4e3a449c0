package gitguard

import (
	"fmt"
	"net/url"
	"strings"
)

// LentConfig returns the config for an agent's own repository over the objects
// of repo, and whether that is a partial clone. It has the remotes and the
// preferences, and no credential or program.
func LentConfig(repo Repository) (config []byte, partial bool, err error) {
	entries := []entry{
		{section: "core", key: "repositoryformatversion", value: "0"},
		{section: "core", key: "bare", value: "false"},
	}
	for _, path := range []string{repo.Common + "/config", repo.GitDir + "/config.worktree"} {
		data, _, err := readFile(path)
		if missing(err) {
			continue
		}
		var own []entry
		if err == nil {
			own, err = parseConfig(data)
		}
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", path, err)
		}
		for _, e := range own {
			keep := carried(e) || listed("core.sparsecheckout core.sparsecheckoutcone", e.name())
			switch kind := e.section + "." + e.key; {
			case listed("extensions.objectformat extensions.partialclone", kind):
				keep, entries[0].value, partial = true, "1", partial || e.key == "partialclone"
			case listed("remote.url remote.pushurl submodule.url lfs.url branch.remote", kind):
				e.value = withoutLogin(e.value)
				keep = e.value != "" && harmless(e)
			case listed("remote.fetch remote.promisor remote.partialclonefilter branch.merge", kind):
				keep, partial = true, partial || e.key == "promisor"
			}
			if keep && !strings.Contains(e.sub, "://") || carried(e) {
				entries = append(entries, e)
			}
		}
	}
	return formatConfig(entries), partial, nil
}

// withoutLogin returns a remote's address without a password or token, or "" if it cannot tell.
func withoutLogin(address string) string {
	if !strings.Contains(address, "://") {
		return address // a path, or USER@HOST:PATH
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return ""
	}
	if u.User != nil && strings.Contains(u.Scheme, "ssh") {
		u.User = url.User(u.User.Username())
	} else {
		u.User = nil // over HTTP the name alone can be a token
	}
	u.RawQuery, u.Fragment = "", ""
	return u.String()
}
