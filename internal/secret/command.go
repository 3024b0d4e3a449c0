package secret

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/printable"
	"sandboxd/policy"
)

// commandPatience leaves time to unlock a password manager.
const commandPatience = 2 * time.Minute

// run runs a command on the host, in "/", with nothing that a sandbox could have written.
func (h Host) run(ctx context.Context, argv []string) ([]byte, error) {
	environ := h.safeEnviron()
	argv = slices.Clone(argv)
	for i, arg := range argv {
		if strings.HasPrefix(arg, "~/") {
			argv[i] = policy.Path{Text: arg}.Expand(h.Home)
		}
	}
	name := printable.Line(argv[0])
	program, err := h.find(argv[0], environ)
	if err != nil {
		return nil, err
	}
	if err := h.checkPaths(slices.Concat([]string{program}, argv[1:], interpreter(program))); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, fmt.Errorf("no answer within %s", commandPatience))
	defer cancel()
	cmd := exec.CommandContext(ctx, program, argv[1:]...)
	var output capped
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.WaitDelay = "/", environ, &output, 100*time.Millisecond
	// A helper that it leaves running, as gpg does, may keep the pipe.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(output) <= maxValue {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, hint.Wrap(fmt.Errorf("%s failed: %w", name, err), "run it yourself to see why; its messages may hold the value, so they are not shown")
	}
	return output, nil
}

// capped takes little more than the longest value.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	if *c = append(*c, p...); len(*c) > maxValue {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

// tainted returns the folder through which a sandbox could decide what is at an absolute path, or "".
func (h Host) tainted(path string) string {
	holder, _ := h.Written.Exposure(path) // what we cannot follow, the command cannot either
	return holder
}

// safeEnviron drops the paths that lead to what a sandbox could write, from
// PATH, PYTHONPATH and any other variable.
func (h Host) safeEnviron() layout.Environ {
	environ := layout.Environ{}
	for _, v := range h.Environ {
		name, value, _ := strings.Cut(v, "=")
		parts := slices.DeleteFunc(strings.Split(value, ":"), func(part string) bool {
			if !filepath.IsAbs(part) {
				return name == "PATH"
			}
			return h.tainted(part) != ""
		})
		if len(parts) > 0 {
			environ = append(environ, name+"="+strings.Join(parts, ":"))
		}
	}
	return environ
}

func (h Host) find(name string, environ layout.Environ) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	if !strings.Contains(name, "/") {
		for _, dir := range filepath.SplitList(environ.Get("PATH")) {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", hint.Wrap(fmt.Errorf("%q is not on PATH, outside the folders that sandboxes can write", name),
		"give the program's name or its full path, and each argument as an entry of its own")
}

// checkPaths refuses a program, a script or any other argument that names something a sandbox could write.
func (h Host) checkPaths(args []string) error {
	for _, arg := range args {
		var words []string
		for _, text := range []string{arg, h.asShellReads(arg)} {
			words = append(words, strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n=\"';|&<>()`", r) })...)
		}
		for _, word := range append(words, arg) {
			if !strings.Contains(word, "/") {
				continue
			}
			if holder := h.tainted(filepath.Join("/", word)); holder != "" {
				return hint.Wrap(fmt.Errorf("its command uses %s, and a sandbox has been able to write %s", printable.Line(word), printable.Line(holder)),
					"keep what it uses in a folder that is never shared, such as ~/.local/bin")
			}
		}
	}
	return nil
}

// asShellReads spells out the home folder, as a shell that is given text would.
func (h Host) asShellReads(text string) string {
	text = strings.NewReplacer(`"`, "", "'", "").Replace(text)
	return strings.NewReplacer("~/", h.Home+"/", "$HOME/", h.Home+"/", "${HOME}/", h.Home+"/").Replace(text)
}

// interpreter returns a script's #! line.
func interpreter(program string) []string {
	const longest = 256 // as in the kernel
	file, err := os.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, longest)) // running it reports any failure
	if line, ok := strings.CutPrefix(string(head), "#!"); ok {
		line, _, _ = strings.Cut(line, "\n")
		return []string{line}
	}
	return nil
}
