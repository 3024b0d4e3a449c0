package worktree

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// publishPatience bounds one transfer, since an agent can make its objects endless to read.
const publishPatience = 2 * time.Minute

// aside is the ref that takes the agent's commits when the user's branch must not move.
func (t *Tree) aside() string { return "refs/sandboxd/" + t.Branch }

// standingScript prints the user's branch, whether a checkout has it or is
// rebasing or bisecting it, and then commits that need not be sent.
const standingScript = `
git show-ref --verify --hash "$branch" 2>/dev/null || echo
busy=
for dir in "$GIT_DIR" "$GIT_DIR"/worktrees/*; do
	for file in rebase-merge/head-name rebase-apply/head-name BISECT_START; do
		if [ -f "$dir/$file" ] && read -r name <"$dir/$file" && [ "refs/heads/${name#refs/heads/}" = "$branch" ]; then busy=yes; fi
	done
done
if git worktree list --porcelain | grep -qxF "branch $branch"; then busy=yes; fi
echo "$busy"
git rev-list --no-walk --ignore-missing --branches --remotes "$@"`

// packScript packs what its input's commits need. The agent's objects are only data to it.
const packScript = `git rev-list --objects --ignore-missing --missing=allow-any --stdin | git pack-objects -q --stdout --delta-base-offset`

// wholeScript checks that the commit $1 is complete, and prints "no" unless it descends from $2.
const wholeScript = `
[ "$(git cat-file -t "$1")" = commit ] || { echo "$1 is not a commit" >&2; exit 1; }
git rev-list --objects --quiet $3 "$1" --not --all
[ -z "$2" ] || git merge-base --is-ancestor "$2" "$1" || echo no`

// moveBranch sets the user's branch, only if it still is as it was seen.
func moveBranch(branch, to, from string) step {
	return step{args: []string{"git", "update-ref", "--no-deref", "--create-reflog", "-m", "sandboxd: from the worktree", heads + branch, to, from}}
}

// publish brings the agent's branch home. With again, it also tries to move a
// branch that was held. It can be killed at any point and run again.
func (t *Tree) publish(ctx context.Context, again bool) error {
	due := func() (string, error) {
		tip, err := t.tip(t.Branch)
		if tip == t.Sent && (t.Held == "" || !again) {
			tip = ""
		}
		return tip, err
	}
	tip, err := due()
	if err == nil && tip != "" {
		err = t.edit(func() error {
			if tip, err = due(); err != nil || tip == "" {
				return err
			}
			ctx, cancel := context.WithTimeoutCause(ctx, publishPatience, fmt.Errorf("it took over %s", publishPatience))
			defer cancel()
			return t.bringHome(ctx, tip)
		})
	}
	if err != nil {
		return fmt.Errorf("the commits of %s could not be brought to %s: %w", t.Branch, t.Common, err)
	}
	return nil
}

// edit calls f with the record as it now is, and nobody else changing it.
func (t *Tree) edit(f func() error) error {
	held, err := lock(filepath.Join(t.folder, editLock), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := t.load(); err != nil {
		return err
	}
	return f()
}

func (t *Tree) bringHome(ctx context.Context, tip string) error {
	home, err := t.helper(ctx, t.homeMounts(true)...)
	if err != nil {
		return err
	}
	defer home.Close()
	standing := t.atHome(script(standingScript, strings.Fields(t.Base+" "+t.Sent)...))
	answer, err := home.run(ctx, standing)
	if err != nil {
		return err
	}
	if known := strings.Split(answer+"\n", "\n")[2:]; !slices.Contains(known, tip) {
		if err := cmp.Or(t.transfer(ctx, home, tip, known), t.sendLFS()); err != nil {
			return err
		}
		if answer, err = home.run(ctx, standing); err != nil { // the user may have acted meanwhile
			return err
		}
	}
	lines := strings.Split(answer+"\n", "\n")
	now, busy := lines[0], lines[1] != ""
	if now == "" || !slices.Contains(t.Placed, now) {
		t.Floor, t.Placed = now, nil
	}
	promised := ""
	if t.Partial {
		promised = "--exclude-promisor-objects"
	}
	descends, err := home.run(ctx, t.atHome(script(wholeScript, tip, t.Floor, promised)))
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // git that is killed while it moves a ref leaves it locked
	held := ""
	switch {
	case now == tip:
	case descends == "no":
		held = "it has commits of yours that the worktree's branch lacks"
	case busy:
		held = "you have it checked out"
	default:
		t.Placed = append(slices.DeleteFunc(t.Placed, func(id string) bool { return id != now }), tip)
		if err := t.save(); err != nil {
			return err
		}
		if _, err := home.run(ctx, t.atHome(moveBranch(t.Branch, tip, now))); err != nil {
			held = "git said: " + err.Error()
		}
	}
	if held != "" {
		_, err = home.run(ctx, t.atHome(script(`git update-ref --no-deref --create-reflog "$aside" "$1"`, tip)))
	} else if t.Held != "" {
		_, err = home.run(ctx, t.atHome(script(`git update-ref --no-deref -d "$aside"`)))
	}
	if err != nil {
		return err
	}
	t.Sent, t.Held = tip, held
	return t.save()
}

// transfer packs objects in one sandbox, and checks and stores them in another.
func (t *Tree) transfer(ctx context.Context, home *helper, tip string, known []string) error {
	away, err := t.helper(ctx, t.ownMounts(false)...)
	if err != nil {
		return err
	}
	defer away.Close()
	wanted := tip + "\n"
	if known = strings.Fields(strings.Join(known, " ")); len(known) > 0 {
		wanted += "^" + strings.Join(known, "\n^") + "\n"
	}
	from, to := io.Pipe()
	pack := script(packScript).with("GIT_DIR="+borrowedInside, "GIT_OBJECT_DIRECTORY="+gitInside+"/objects")
	pack.stdin, pack.stdout = strings.NewReader(wanted), to
	packed := make(chan error, 1)
	go func() {
		_, err := away.run(ctx, pack)
		to.Close()
		packed <- err
	}()
	// As git does, keep a few objects loose and many in their pack.
	const headerSize, few, limit = 12, 100, "--max-input-size=2147483648"
	store := step{args: []string{"git", "index-pack", "--stdin", "--fsck-objects", limit}}
	stream := bufio.NewReader(from)
	header, err := stream.Peek(headerSize)
	if err != nil {
		return cmp.Or(<-packed, err)
	}
	if binary.BigEndian.Uint32(header[8:]) < few && !t.Partial {
		store.args = []string{"git", "unpack-objects", "-q", "--strict", limit}
	}
	store.stdin = stream
	_, err = home.run(ctx, t.atHome(store))
	from.Close()
	if failed := <-packed; !errors.Is(failed, io.ErrClosedPipe) {
		err = cmp.Or(failed, err)
	}
	return err
}

// heldNotice says where the commits are, if not on the user's branch.
func (t *Tree) heldNotice() string {
	if t.Held == "" {
		return ""
	}
	return fmt.Sprintf("your branch %s was not moved, because %s; the agent's commits are at %s", t.Branch, t.Held, t.aside())
}
