package worktree

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sandboxd/internal/written"
	"sandboxd/netns"
)

// Status is what a list shows of a worktree.
type Status struct {
	Branch     string    `json:"branch"`
	Path       string    `json:"path"`
	Repository string    `json:"repository"`
	Created    time.Time `json:"created"`
	// Changes counts uncommitted and untracked paths. It is nil if git could not tell.
	Changes *int     `json:"uncommitted"`
	Agents  []string `json:"agents"`
	Setup   string   `json:"setup,omitempty"` // unfinished, failed or done
	// Problems says what keeps commits from the user's branch, or git from answering.
	Problems []string `json:"problems,omitempty"`
}

// Holds reports whether a folder lies in the checkout.
func (t *Tree) Holds(dir string) bool { return written.Within(dir, t.Path()) }

// Describe looks at worktrees, and brings home what a killed supervisor left.
// It leaves Agents to the caller.
func Describe(ctx context.Context, trees []*Tree) ([]Status, error) {
	const patience, inside = 10 * time.Second, "/.sandboxd/worktrees"
	list := make([]Status, len(trees))
	if len(trees) == 0 {
		return list, nil
	}
	// One sandbox serves all, since git reads no agent's config in it.
	root := filepath.Dir(filepath.Dir(trees[0].folder))
	h, err := trees[0].helper(ctx, netns.Mount{Source: root, Target: inside})
	if err != nil {
		return nil, err
	}
	defer h.Close()
	var all errgroup.Group
	all.SetLimit(2 * runtime.NumCPU())
	for i, t := range trees {
		all.Go(func() error {
			ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("git did not answer in time"))
			defer cancel()
			s := Status{Branch: t.Branch, Path: t.Path(), Repository: t.Top, Created: t.Created, Agents: []string{}, Setup: t.setupState()}
			if count, err := t.countChanges(ctx, h, inside+strings.TrimPrefix(t.folder, root)); err == nil {
				s.Changes = &count
			} else {
				s.Problems = append(s.Problems, "the changes in "+t.Branch+" cannot be counted: "+err.Error())
			}
			if err := t.publish(ctx, true); err != nil {
				s.Problems = append(s.Problems, err.Error())
			} else if t.Held != "" {
				s.Problems = append(s.Problems, t.heldNotice())
			}
			list[i] = s
			return nil
		})
	}
	return list, cmp.Or(all.Wait(), context.Cause(ctx))
}

// countChanges runs git in the repository that no agent writes, over the agent's index and objects.
func (t *Tree) countChanges(ctx context.Context, h *helper, folder string) (int, error) {
	_, id, err := t.head()
	if err != nil {
		return 0, err
	}
	path, head := filepath.Join(t.folder, borrowed, "HEAD"), cmp.Or(id, "ref: "+heads+"sandboxd-unborn")+"\n"
	if old, _ := os.ReadFile(path); string(old) != head {
		if err := replace(path, []byte(head)); err != nil {
			return 0, err
		}
	}
	git, files := folder+"/"+gitFolder, folder+"/"+filesFolder
	out, err := h.run(ctx, step{
		args: []string{"git", "-c", "core.preloadindex=false", "status", "--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty"},
		dir:  files,
		env: []string{
			"GIT_DIR=" + folder + "/" + borrowed, "GIT_WORK_TREE=" + files, "GIT_INDEX_FILE=" + git + "/index",
			"GIT_OBJECT_DIRECTORY=" + git + "/objects", "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + folder + "/" + borrowed + "/objects",
		},
	}.looking())
	if out == "" {
		return 0, err
	}
	return strings.Count(out, "\n") + 1, err
}
