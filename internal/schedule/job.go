package schedule

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
	"sandboxd/internal/project"
	"sandboxd/internal/worktree"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

const secretAdvice = "give the secret a 'file' or a 'command' in a [[secret]] of a policy file"

// Source reads a job's policy as it is now, which checks that it is still trusted.
func Source(d dirs.Dirs, job localapi.Job) (project.Source, error) {
	folder, err := filepath.EvalSymlinks(job.Dir)
	if err != nil {
		return project.Source{}, hint.Wrap(fmt.Errorf("the working folder: %w", err), "restore it, or create the schedule in another")
	}
	files := slices.Clone(job.Files)
	for i, path := range files {
		if !filepath.IsAbs(path) {
			files[i] = folder + "/" + path
		}
		path = filepath.Clean(files[i])
		descriptor := path == "/dev/stdin" || written.Within(path, "/dev/fd") || written.Within(path, "/proc")
		if info, err := os.Stat(files[i]); descriptor || err == nil && !info.Mode().IsRegular() {
			return project.Source{}, hint.Wrap(fmt.Errorf("the policy %s is not an ordinary file", path), "save it in one, which each run can read")
		}
	}
	return project.Read(d, job.Dir, files, agent.Flags(job.Flags))
}

// Check refuses a job that would store a value, or that could not work with this
// process's variables. The notices name what its runs will do without.
func Check(d dirs.Dirs, r localapi.NewSchedule) (notices []string, err error) {
	for _, flag := range agent.Flags(r.Flags) {
		switch flag.Name {
		case "--env":
			return nil, hint.Wrap(errors.New("a schedule cannot take --env: it stores no values, and its runs lack your shell's variables"),
				`set the variable in a policy file: env = ["NAME=VALUE"] under [process]`)
		case "--api-key":
			return nil, hint.Wrap(errors.New("a schedule cannot take --api-key: its runs lack your shell's variables"), secretAdvice)
		}
	}
	source, err := Source(d, r.Job)
	if err != nil {
		return nil, err
	}
	file, err := source.Load()
	if err == nil {
		err = checkPolicy(file)
	}
	if err == nil && file.Worktree.Wanted() {
		err = worktree.Store{Dirs: d, Environ: os.Environ()}.Possible(r.Dir)
	}
	if err == nil {
		err = checkProgram(r.Command[0], file)
	}
	return missed(file, r.Exported), err
}

func fetched(file policy.File, name string) bool {
	return slices.ContainsFunc(file.Secrets, func(s policy.Secret) bool {
		return s.Name == name && (s.From.Command != nil || s.From.File.Text != "")
	})
}

func checkPolicy(file policy.File) error {
	for _, s := range file.Secrets {
		if !fetched(file, s.Name) {
			return hint.Wrap(fmt.Errorf("%s: the secret %s comes from a variable, which a scheduled run lacks", s.Origin, s.Name), secretAdvice)
		}
	}
	for _, s := range file.Files.Sockets {
		if s.Text == policy.SSHAgent && s.Origin.Line == 0 {
			return hint.Wrap(fmt.Errorf("%s: a scheduled run lacks SSH_AUTH_SOCK", s.Origin), "give the path of a socket that lasts")
		}
	}
	if via := file.Network.Via; via.Value.User != "" {
		return hint.Wrap(fmt.Errorf("%s: the proxy's password comes from a variable, which a scheduled run lacks", via.Origin), "use a proxy that needs no login")
	}
	if w := file.Worktree; w.Branch.Value != "" && !w.Existing.Value {
		return hint.Wrap(fmt.Errorf("%s: only the first run could make the branch %s", w.Branch.Origin, w.Branch.Value),
			"use --worktree for a new branch each time, or make the branch and add --existing")
	}
	return nil
}

// checkProgram leaves a path alone, which may exist only inside.
func checkProgram(name string, file policy.File) error {
	ownPath := slices.ContainsFunc(file.Process.Env, func(v policy.Variable) bool { return v.Name == "PATH" && v.HasValue })
	if ownPath || strings.Contains(name, "/") {
		return nil
	}
	if _, err := exec.LookPath(name); errors.Is(err, exec.ErrNotFound) {
		return hint.Wrap(fmt.Errorf("%.80q is not on the daemon's PATH, which a scheduled run has", name),
			"give its path, or from this shell run 'sandboxd daemon restart' (for a service, 'sandboxd daemon install')")
	}
	return nil
}

// missed names the optional variables that the caller has and this process lacks.
func missed(file policy.File, exported []string) (notices []string) {
	note := func(name, advice string) {
		if _, has := os.LookupEnv(name); !has && slices.Contains(exported, name) && !fetched(file, name) {
			notices = append(notices, fmt.Sprintf("the runs will not have your %s; if they need it, %s", name, advice))
		}
	}
	for _, key := range file.Process.APIKeys {
		note(key.Name, secretAdvice)
	}
	for _, v := range file.Process.Env {
		if !v.HasValue {
			note(v.Name, "give it a value in a policy file")
		}
	}
	return notices
}
