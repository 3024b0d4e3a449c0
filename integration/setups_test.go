package integration

import (
	"os"
	"strings"
	"testing"
)

func TestScriptWithAMissingInterpreterIsNotCalledMissing(t *testing.T) {
	h := newHost(t)
	h.write("a", "#! /no/such -x\n")
	h.write("b", "#!/bin/sh\r\necho\r\n")
	h.exec("chmod", "+x", "a", "b").ok()
	wantContains(t, h.run("--", "./a").exits(127).stderr, `its interpreter "/no/such"`)
	wantContains(t, h.run("--", "./b").exits(127).stderr, "Windows line endings")
}

func TestUnusableHomeIsNamed(t *testing.T) {
	h := newHost(t)
	wantContains(t, h.exec("env", "-u", "HOME", "sandboxd", "run", "--", "true").exits(125).stderr, "HOME is not set")
	wantContains(t, h.exec("env", "HOME=/dev/null", "SANDBOXD_HOME="+h.home+"/own", "sandboxd", "run", "--", "true").exits(125).stderr,
		"HOME is /dev/null")
}

func TestSuggestedFlagCanBePastedIntoAShell(t *testing.T) {
	h := newGitHost(t)
	top := h.project + "/it's $(here)"
	h.exec("git", "init", "-q", top).ok()
	h.exec("mkdir", top+"/sub").ok()
	h.project = top + "/sub"
	_, flag, _ := strings.Cut(h.sh("true").ok().stderr, "add --rw ")
	flag, _, _ = strings.Cut(flag, "\n")
	h.exec("sh", "-c", "sandboxd run --rw "+flag+" -- touch ../new; ls ../new").prints("../new")
}

func TestRootIsToldThatAnotherUsersProjectIsNotWritable(t *testing.T) {
	h := newHost(t)
	check(t, os.Chown(h.project, 4242, 4242))
	check(t, os.Chmod(h.project, 0o755))
	wantContains(t, h.sh("touch new").exits(1).stderr, "belongs to uid 4242")
	check(t, os.Chmod(h.project, 0o700))
	wantContains(t, h.sh("true").exits(125).stderr, "root has no special rights")
}

func TestDoctorSaysWhenItRunsInASandbox(t *testing.T) {
	wantContains(t, newHost(t).run("--", "sandboxd", "doctor").stdout, "this is a sandbox")
}
