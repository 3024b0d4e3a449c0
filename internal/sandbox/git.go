package sandbox

import (
	"sandboxd/internal/gitguard"
	"sandboxd/internal/layout"
)

func (s *Sandbox) planGit(c Config, view layout.Layout) (err error) {
	s.environ.Set("GIT_CONFIG_SYSTEM", gitguard.SystemConfig) // a git outside /usr looks elsewhere
	s.git, err = gitguard.New(gitguard.Config{
		User:  gitguard.User{Home: c.Dirs.Home, Getenv: c.Environ.Get},
		State: c.Dirs.State, Dir: s.guarded.Dir, Mounts: view.Mounts, Named: s.guarded.Named, Projects: c.Projects,
	})
	return err
}

// PrepareToStop must succeed before job control can stop this process, since
// the sandbox's processes run on.
func (s *Sandbox) PrepareToStop() error { return s.git.StandIn(s.Box) }

// closeGit must follow the end of every process.
func (s *Sandbox) closeGit() {
	if s.git == nil {
		return
	}
	notices, err := s.git.Close()
	if s.Notices = append(s.Notices, notices...); err != nil {
		s.stop(err)
	}
}
