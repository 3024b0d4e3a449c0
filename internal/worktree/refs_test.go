package worktree

import (
	"os/exec"
	"strings"
	"testing"
)

func FuzzBranchesThatWeAcceptGitAccepts(f *testing.F) {
	for _, name := range []string{"fix", "a/b.c", "é", "a..b", "../x", "a/", "/a", ".a", "a/.b", "a.lock/b", "a.", "a b", "a\x1b", "a\x7f", "@{1}", "@", "-a", "a\\b", "HEAD", ""} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if checkBranch(name) != nil {
			if name == "fix" || name == "a/b.c" || name == "é" {
				t.Errorf("%q is refused", name)
			}
		} else if out, err := exec.Command("git", "check-ref-format", heads+name).CombinedOutput(); err != nil {
			t.Errorf("git refuses %q: %v %s", name, err, out)
		}
	})
}

func FuzzPackedRefsYieldOnlyObjectIDs(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("# pack-refs with: peeled\n" + id + " refs/tags/v1\n^" + id + "\n--all refs/heads/x\n")
	f.Fuzz(func(t *testing.T, text string) {
		for name, id := range parseRefs(text) {
			if len(id) < 40 || strings.ContainsAny(id, "-^ \n") || !strings.Contains(text, id) {
				t.Errorf("%q is %q", name, id)
			}
		}
	})
}
