package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sandboxd/internal/gitguard"
	"sandboxd/internal/hint"
	"sandboxd/netns"
)

// surveyScript prints the commit that $1 names, or nothing, and then the refs.
const surveyScript = `
if ! GIT_DIR=$2 git rev-parse -q --verify --end-of-options "$1^{commit}"; then
	[ "$1" != HEAD ] || GIT_DIR=$2 git symbolic-ref HEAD >/dev/null
	echo
fi
` + refsScript

const refsScript = `exec git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/remotes refs/tags`

// carryScript checks out what the folder $1 holds, and stages what its git
// folder $2 has staged. It works on a copy of that index, under our config.
const carryScript = `
if [ -e "$2/index" ]; then cp -p "$2/index" /tmp/index; fi
for shared in "$2"/sharedindex.*; do if [ -e "$shared" ]; then cp "$shared" "$GIT_DIR"; fi; done
theirs() { GIT_INDEX_FILE=/tmp/index GIT_WORK_TREE=$from git -C "$from" "$@"; }
from=$1
if [ -n "$(theirs ls-files --unmerged)" ]; then echo "the checkout has conflicts; resolve them, or leave out --carry" >&2; exit 1; fi
staged=$(theirs write-tree)
theirs -c advice.addEmbeddedRepo=false -c core.safecrlf=false add --all
all=$(theirs write-tree)
git -c checkout.workers=0 read-tree --reset -u "$all"
git read-tree --reset "$staged"`

// create makes the worktree that u describes, on a branch that it chooses, and returns its folder locked.
func (u *Use) create(ctx context.Context, root string, r request, generated string) (held *os.File, err error) {
	t := u.Tree
	if held, err = newDraft(root); err != nil {
		return nil, err
	}
	draft := held
	t.folder = draft.Name()
	defer func() {
		if err != nil {
			_ = removeAll(draft.Name()) // or clearDrafts will
			draft.Close()
		}
	}()
	for _, name := range []string{filesFolder, gitFolder} {
		if err := os.Mkdir(filepath.Join(t.folder, name), 0o755); err != nil {
			return nil, err
		}
	}
	// The checkout reads the user's objects themselves, while they are linked.
	mounts := []netns.Mount{
		{Source: t.Path(), Target: filesInside, Writable: true},
		{Source: filepath.Join(t.folder, gitFolder), Target: gitInside, Writable: true},
		{Source: t.Common, Target: borrowedInside},
	}
	if r.Carry {
		mounts = append(mounts, netns.Mount{Source: t.Top, Target: t.Top})
	}
	h, err := t.helper(ctx, append(mounts, t.homeMounts(true)...)...)
	if err != nil {
		return nil, err
	}
	defer u.closing.Go(h.Close) // the kernel takes a while over that, and nothing runs in it any more
	answer, err := h.run(ctx, t.atHome(script(surveyScript, cmp.Or(r.From, "HEAD"), t.GitDir)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Common, err)
	}
	base, listed, _ := strings.Cut(answer, "\n")
	refs, place := parseRefs(listed), filepath.Join(root, shelf(t.Common))
	if err := t.choose(r, generated, base, refs, place); err != nil {
		return nil, err
	}
	if err := t.fill(ctx, h, r.Carry, refs, place); err != nil {
		return nil, err
	}
	final := filepath.Join(place, slug(t.Branch, t.Branch))
	if err := cmp.Or(t.save(), os.MkdirAll(place, 0o700)); err != nil {
		return nil, err
	}
	editing, err := lock(filepath.Join(t.folder, editLock), unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer editing.Close()
	if err := os.Rename(t.folder, final); errors.Is(err, fs.ErrExist) {
		return nil, taken(t.Branch)
	} else if err != nil {
		return nil, err
	}
	// It now exists. After a kill, whoever next looks at it makes the branch.
	if t.folder = final; t.Sent == t.Base {
		return held, nil
	}
	if _, err := h.run(context.WithoutCancel(ctx), t.atHome(moveBranch(t.Branch, t.Base, ""))); err != nil {
		return nil, errors.Join(fmt.Errorf("make the branch %s: %w", t.Branch, err), os.Rename(final, draft.Name()))
	}
	t.Sent = t.Base
	_ = t.save() // or the next look finds the branch in place
	return held, nil
}

var errTaken = errors.New("already exists")

func taken(branch string) error {
	return hint.Wrap(fmt.Errorf("the branch %s %w", branch, errTaken), "choose another name, or add --existing to use it")
}

// choose settles the branch and its first commit.
func (t *Tree) choose(r request, generated, base string, refs map[string]string, place string) (err error) {
	clash := func(branch string) error {
		if _, err := os.Lstat(filepath.Join(place, slug(branch, branch))); err == nil || refs[heads+branch] != "" {
			return taken(branch)
		}
		for name := range refs {
			if strings.HasPrefix(name, heads+branch+"/") || strings.HasPrefix(heads+branch, name+"/") {
				return hint.Wrap(fmt.Errorf("git cannot have a branch %s beside %s", branch, cleanBranch(name)),
					"choose another with --branch, or set worktree.prefix")
			}
		}
		return nil
	}
	t.Branch, t.Base = cmp.Or(r.Branch, generated), base
	switch own := refs[heads+t.Branch]; {
	case r.Existing && own != "":
		t.Base, t.Sent, t.Floor = own, own, own
		return nil
	case r.Existing:
		t.Base, err = remoteBranch(t.Branch, refs)
	case r.From != "" && base == "":
		t.Base, err = remoteBranch(r.From, refs)
	}
	if err != nil {
		return err
	}
	t.Placed = []string{t.Base}
	err = clash(t.Branch)
	for n := 2; r.Branch == "" && errors.Is(err, errTaken); n++ {
		t.Branch = fmt.Sprintf("%s-%d", generated, n)
		err = clash(t.Branch)
	}
	return err
}

// remoteBranch finds a branch that exactly one remote has.
func remoteBranch(branch string, refs map[string]string) (string, error) {
	var found []string
	for name := range refs {
		if rest, ok := strings.CutPrefix(name, "refs/remotes/"); ok {
			if _, short, _ := strings.Cut(rest, "/"); short == branch {
				found = append(found, rest)
			}
		}
	}
	switch slices.Sort(found); len(found) {
	case 0:
		return "", hint.Wrap(fmt.Errorf("the repository has no branch or commit %.200q", branch), "check the name; for a remote's new branch, run 'git fetch' first")
	case 1:
		return refs["refs/remotes/"+found[0]], nil
	}
	return "", hint.Wrap(fmt.Errorf("several remotes have a branch %s", branch), "give one with --from: %s", strings.Join(found, ", "))
}

// fill writes the agent's repository and checks it out.
func (t *Tree) fill(ctx context.Context, h *helper, carry bool, refs map[string]string, place string) error {
	if err := t.writeRepository(refs); err != nil {
		return err
	}
	var both errgroup.Group
	both.Go(func() error { return t.borrow(place) })
	both.Go(func() error {
		checkout := step{args: []string{"git", "-c", "checkout.workers=0", "read-tree", "--no-recurse-submodules", "--reset", "-u", t.Base}}
		if carry {
			checkout = script(carryScript, t.Top, t.GitDir)
		} else if t.Base == "" {
			return nil
		}
		checkout.dir = filesInside
		_, err := h.run(ctx, checkout.with("GIT_DIR="+gitInside, "GIT_WORK_TREE="+filesInside))
		if t.Partial {
			err = hint.Wrap(err, "this is a partial clone, and nothing is fetched here: check that commit out once yourself")
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return fmt.Errorf("check out %s: %w", t.Branch, err)
	}
	return nil
}

func (t *Tree) writeRepository(refs map[string]string) error {
	config, partial, err := gitguard.LentConfig(t.repository())
	if err != nil {
		return err
	}
	t.Partial = partial
	var packed, known []byte
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		packed = fmt.Appendf(packed, "%s %s\n", refs[name], name)
		known = fmt.Appendf(known, "^%s\n", refs[name])
	}
	head := []byte("ref: " + heads + t.Branch + "\n")
	files := map[string][]byte{
		editLock: nil, filesFolder + "/.git": []byte("gitdir: " + gitInside + "\n"),
		borrowed + "/" + knownFile:             known,
		gitFolder + "/objects/info/alternates": []byte(borrowedInside + "/objects\n"),
	}
	if t.Base != "" {
		files[gitFolder+"/"+heads+t.Branch] = []byte(t.Base + "\n")
	}
	config = fmt.Appendf(config, "[remote %q]\n\turl = %s\n\tfetch = +refs/heads/*:refs/remotes/%[1]s/*\n", ownRemote, borrowedInside)
	both := map[string][]byte{"HEAD": head, "config": config, "packed-refs": packed}
	for name, dir := range map[string]string{"shallow": t.Common, "info/exclude": t.Common, "info/attributes": t.Common, "info/sparse-checkout": t.GitDir} {
		if data, _ := readFile(filepath.Join(dir, name)); data != nil { // one behind a link is left out
			both[name] = data
		}
	}
	for name, data := range both {
		files[gitFolder+"/"+name], files[borrowed+"/"+name] = data, data
	}
	for _, folder := range []string{gitFolder + "/refs", gitFolder + "/hooks", borrowed + "/refs", borrowed + "/objects"} {
		if err := os.MkdirAll(filepath.Join(t.folder, folder), 0o755); err != nil {
			return err
		}
	}
	for name, data := range files {
		path := filepath.Join(t.folder, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
