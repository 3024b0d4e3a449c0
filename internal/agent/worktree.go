package agent

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"sandboxd/internal/printable"
	"sandboxd/internal/worktree"
	"sandboxd/netns"
)

// openWorktree comes before the record is written, which names the folder. A
// child has its parent's mounts, and so its parent's worktree.
func (s *Supervisor) openWorktree(ctx context.Context) (err error) {
	c := s.config
	if c.Lineage != nil || !s.policy.Worktree.Wanted() && c.Leaving == "" {
		return nil
	}
	store := worktree.Store{Dirs: c.Source.Dirs, Environ: c.Environ}
	s.tree, err = store.Open(ctx, worktree.User{
		ID: c.ID, Name: cmp.Or(c.Name, c.ID), WorkDir: c.Source.WorkDir, Policy: s.policy, Leaving: c.Leaving,
	})
	if err == nil {
		s.record.Dir, s.record.Branch = s.tree.Dir, s.tree.Branch
	}
	return err
}

// beginInWorktree returns the command to run, and brings its commits home until
// finish, which is for when the sandbox has ended and returns warnings.
func (s *Supervisor) beginInWorktree(args []string) (command []string, finish func(error) []string) {
	if s.tree == nil {
		return args, func(error) []string { return nil }
	}
	ctx, cancel := context.WithCancel(s.life)
	var following sync.WaitGroup
	following.Go(func() { s.tree.Follow(ctx) })
	return s.tree.Command(args), func(failure error) []string {
		cancel()
		following.Wait()
		if errors.As(failure, new(CommandError)) {
			return nil // nothing ran
		}
		return s.tree.Finish()
	}
}

// Within returns the entries that work in a worktree.
func Within(t *worktree.Tree, entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !t.Holds(e.Dir) })
}

// Logged is the Terminal of a script. It has no input, its output goes to w as
// plain lines, and it is killed when interrupt ends.
func Logged(interrupt context.Context, w io.Writer) Terminal {
	return func(ctx context.Context, box *netns.Sandbox, c netns.Command) (int, error) {
		near, far, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer near.Close()
		far.Fd() // which makes it block, as programs expect
		c.Stdio = [3]*os.File{nil, far, far}
		process, err := box.Run(c)
		far.Close()
		if err != nil {
			return 0, err
		}
		var copying sync.WaitGroup
		defer copying.Wait()
		copying.Go(func() {
			lines := bufio.NewReader(near)
			for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
				fmt.Fprintln(w, printable.Line(string(line)))
			}
		})
		select {
		case <-process.Done():
		case <-ctx.Done():
		case <-interrupt.Done():
		}
		box.Close()
		return process.Wait(), context.Cause(interrupt)
	}
}
