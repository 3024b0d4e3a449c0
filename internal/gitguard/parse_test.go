package gitguard

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// git runs the real one in dir, with no settings of the user's.
func git(t *testing.T, dir, input string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(input), []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	return string(out), err
}

func asGitLists(entries []entry) (out string) {
	for _, e := range entries {
		if out += e.name(); !e.bare {
			out += "\n" + e.value
		}
		out += "\x00"
	}
	return out
}

func TestConfigIsReadAndWrittenAsGitDoes(t *testing.T) {
	for _, text := range []string{
		"\ufeff[Core]\r\n\tPager = less \r\n\tbare\r\n",
		"[core] pager = a\n[remote \"x\\\"y\"] url = \"b;c\" # d\n",
		"[user]\nname = Ren\xe9e\n[a.B]\nc = \"\\n\\t\\\\\"\n",
		"[core]\nbare = a\\\n[x] y\npager = b\n[z] w = 1\n",
		"[core]\n# a\\\npager = b\nempty =\n[x \"\"]\ny = 1",
	} {
		want, err := git(t, "/", text, "config", "-f", "-", "-lz")
		if err != nil {
			t.Fatalf("git refuses %q: %v", text, err)
		}
		entries, err := parseConfig([]byte(text))
		if got := asGitLists(entries); err != nil || got != want {
			t.Errorf("%q is read as %q, %v; git has %q", text, got, err, want)
		}
		if got, err := git(t, "/", string(formatConfig(entries)), "config", "-f", "-", "-lz"); err != nil || got != want {
			t.Errorf("%q is written as %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestNoKeyThatGitSeesIsHiddenFromUs(t *testing.T) {
	pieces := []string{"[core]", "[a \"b\"]", "[a.b]", "pager", "k = v", " = ", "\n", "\n", "\r\n", "\r", "\\", "\\\n", "\"", "#", ";", " ", "\xe9"}
	texts := rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 10)
	for seed, compared := 0, 0; compared < 150; seed++ {
		text := "[x]\n" + strings.Join(texts.Example(seed), "") + "\npager = last\n"
		entries, err := parseConfig([]byte(text))
		if err != nil {
			continue // which counts as a risk
		}
		compared++
		want, err := git(t, "/", text, "config", "-f", "-", "-lz", "--name-only")
		got := ""
		for _, e := range entries {
			got += e.name() + "\x00"
		}
		if err == nil && got != want {
			t.Errorf("%q has the keys %q; git sees %q", text, got, want)
		}
	}
}

func TestSettingsThatRunAProgramAreNotHarmless(t *testing.T) {
	for want, lines := range map[bool]string{
		true: `[core] bare = false|[core] fsmonitor = true|[user] email = a@b|[branch "x"] merge = refs/heads/x
			|[remote "o"] url = ssh://git@[::1]/a|[remote "o"] gh-resolved = base|[submodule "a"] update = rebase
			|[alias] st = status -s|[filter "lfs"] clean = git-lfs clean -- %f|[pull] rebase = true|[merge] tool = vimdiff`,
		false: `[core] fsmonitor = x|[CORE] SshCommand = x|[core] askPass = x|[core] hooksPath = x|[core] pager = less x|[core] new = x
			|[alias] st = !x|[alias] st = -c core.pager=x log|[alias] r = rebase -x x|[alias] l = log --output=x|[pager] log = x
			|[filter "a"] smudge = x|[diff "a"] textconv = x|[diff] external = x|[merge "a"] driver = x|[sequence] editor = x
			|[remote "o"] url = ext::x|[remote "o"] uploadpack = x|[submodule "a"] update = !x|[include] path = x|[gpg] program = x
			|[gpg "ssh"] defaultKeyCommand = x|[credential] helper = x|[protocol "ext"] allow = always|[http] proxy = x
			|[url "x"] insteadOf = y|[trailer "a"] cmd = x|[interactive] diffFilter = x|[lfs "customtransfer.a"] path = x
			|[hook "a"] command = x|[mergetool "a"] path = x|[gc] recentObjectsHook = x|[init] templateDir = x`,
	} {
		for line := range strings.SplitSeq(lines, "|") {
			entries, err := parseConfig([]byte(line))
			if err != nil || len(entries) != 1 || harmless(entries[0]) != want {
				t.Errorf("%s: %v, %v; want harmless to be %v", line, entries, err, want)
			}
		}
	}
}

func TestGitlinksAreFoundInEveryFormOfIndex(t *testing.T) {
	long := strings.Repeat("folder/", 700)
	want := []string{"a/b", "a/bcdefgh", long[:2100] + "sub", "z"}
	for format, size := range map[string]int{"sha1": 20, "sha256": 32} {
		dir, hash := t.TempDir(), strings.Repeat("11", size)
		list := "100644 " + hash + "\ta/a\n100644 " + hash + "\t" + long + "file\n"
		for _, path := range want {
			list += "160000 " + hash + "\t" + path + "\n"
		}
		for _, args := range []string{
			"init --object-format=" + format, "update-index --index-info", "update-index --skip-worktree a/a", "update-index --index-version 4",
		} {
			if _, err := git(t, dir, list, strings.Fields(args)...); err != nil {
				t.Fatal(args, err)
			}
			if index, err := os.ReadFile(dir + "/.git/index"); !strings.HasPrefix(args, "init") {
				if got := gitlinks(bytes.NewReader(index), size); !slices.Equal(got, want) {
					t.Errorf("%s, after %s: %.40q, %v", format, args, got, err)
				}
			}
		}
	}
}

func FuzzGitlinks(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + strings.Repeat("\x00\x00\xe0\x00", 40)))
	f.Fuzz(func(t *testing.T, index []byte) {
		if found := gitlinks(bytes.NewReader(index), 20); len(found) > len(index)/62 {
			t.Errorf("%d entries in %d bytes", len(found), len(index))
		}
	})
}
