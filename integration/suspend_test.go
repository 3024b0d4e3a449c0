package integration

import (
	"os"
	"testing"
)

// plantLater plants a commondir from a process that job control does not reach, once the file "go" exists.
const plantLater = `setsid sh -c 'touch ready; until test -e go; do sleep .02; done; echo ../src >.git/commondir; exec sleep 100' &
	until test -e ready; do sleep .02; done
	`

func TestGuardWatchesWhileRunIsSuspended(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, line, keys string }{
		"by Ctrl-Z":      {"echo started; exec sleep 100", "sandboxd run -- sh script", "\x1a"},
		"by the command": {"echo started; kill -STOP $$; sleep 100", "sandboxd run -- sh script", ""},
		"with the rest of a background job": {"echo started; exec sleep 100",
			"sandboxd run -- sh script </dev/null 2>&1 | (head -n1; head -n1 </dev/tty >/dev/null & cat) &", ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newRepoHost(t, "")
			h.write("script", plantLater+c.script)
			s := h.shell()
			s.types("set -b -o pipefail; " + c.line + "\n")
			s.shows("started")
			s.types(c.keys)
			s.shows("Stopped")
			h.write("go", "")
			eventually(t, "commondir to be set aside", func() bool {
				return h.exec("sh", "-c", "ls .git/commondir.set-aside-*").status == 0
			})
			s.types("fg; echo status $?\n")
			s.shows("was stopped")
			s.shows("set aside as commondir.")
			s.types("\n") // for the reader in the pipeline
			s.shows("status 125")
		})
	}
}

func TestOwnersWorkDuringASuspensionDoesNotStopTheSandbox(t *testing.T) {
	h := newRepoHost(t, "git config alias.mine '!true'")
	h.write("script", `kill -STOP $$; while test -w .git/config; do sleep .01; done; git config user.name`)
	s := h.shell()
	s.types("sandboxd run -- sh script\n")
	s.shows("Stopped")
	h.outside("git config user.name Bea; echo true >.git/hooks/post-merge; git commit -q --allow-empty -m host")
	s.types("fg; echo status $?\n")
	s.shows("Bea")
	s.shows("status 0")
	_, err := os.Stat(h.abs(".git/hooks/post-merge"))
	check(t, err)
}
