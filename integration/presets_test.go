package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sandboxd/integration/lab"
)

func TestNpmPresetUsesTheUsersMirror(t *testing.T) {
	h := newHost(t)
	needTUN(t)
	h.need("node", "npm")
	h.nameSites()
	h.moveTo(h.home + "/My Projects/web app")
	h.serveHTTP(lab.FarIP, 4873, func(w http.ResponseWriter, r *http.Request) {
		wantEqual(t, "credentials sent", r.Header.Get("Authorization"), "")
		npmRegistry(t)(w, r)
	})
	settings := "registry=http://" + api + ":4873/\r\n//" + api + ":4873/:_authToken=" + canary + "\r\n@corp:registry=https://corp.example.com/npm/\r\n"
	h.symlink(h.write(h.home+"/dotfiles/npmrc", settings), h.home+"/.npmrc")
	h.write("package.json", "{}")
	h.write("node_modules/.bin/npm", "#!/bin/sh\necho '{\"registry\":\"http://"+other+"\"}'\n")
	h.env = append(h.env, "PATH="+h.abs("node_modules/.bin")+":"+os.Getenv("PATH"))
	shown := h.sandboxd("policy", "show", "--preset", "npm").ok().stdout
	wantContains(t, shown, api+":4873", "corp.example.com:443")
	wantLacks(t, shown, other)
	r := h.sh(`rm -r node_modules; npm install --no-audit --no-update-notifier pad >&2 && cat node_modules/pad/index.js &&
		env && cat "$npm_config_globalconfig"`, "--preset", "npm").ok()
	wantContains(t, r.stdout, greeting, "@corp:registry")
	wantLacks(t, r.stdout, canary)

	h.moveTo(h.home + "/dotfiles")
	h.sh("echo registry=http://" + other + " >>npmrc").ok()
	wantContains(t, h.sh("true", "--preset", "npm").exits(125).stderr, ".npmrc", "trust")
	h.sandboxd("policy", "trust", h.home+"/.npmrc").ok()
	h.sandboxd("policy", "check", "--preset", "npm", other+":80").ok()
}

func TestGoPresetUsesTheUsersProxy(t *testing.T) {
	h := newHost(t)
	needTUN(t)
	h.need("go")
	h.nameSites()
	h.serveHTTP(lab.FarIP, 80, goProxy(t))
	h.write(h.home+"/.config/go/env", "GOPROXY=http://me:"+canary+"@"+api+"|direct\nGOSUMDB=off\n")
	h.write("go.mod", "module app\ngo 1.21\nrequire example.com/pad v1.0.0\n")
	h.write("app.go", "package app\nimport \"example.com/pad\"\nconst Width = pad.Width\n")
	h.sh("go build -mod=mod . && go env GOPROXY", "--preset", "go").prints("http://" + api + "|direct")
	h.logged("allow", api, 80)
}

func TestRegistryOnLocalhostBecomesAHostPort(t *testing.T) {
	eachWay(t, []way{shortcut, proxyEnv}, func(t *testing.T, h *host) {
		h.need("go")
		h.serveHTTP("127.0.0.1", 3000, goProxy(t))
		next := h.serveHTTP("127.0.0.1", 3001, hello)
		h.env = append(h.env, "GOPROXY=http://localhost:3000", "GOSUMDB=off")
		h.sh("go mod download example.com/pad@v1.0.0 && ! probe get http://localhost:3001", "--preset", "go").ok()
		next.wantAccepts(0)
	})
}

func TestTokenInARegistrysPathStaysOutside(t *testing.T) {
	h := newHost(t)
	h.need("go")
	const token = "Kx7pQm2RtYw9LbNc"
	h.env = append(h.env, "GOPROXY=https://"+api+"/"+token+"/acme")
	r := h.sh("env", "--preset", "go").exits(125)
	wantContains(t, r.stderr, "token in its path", "--env")
	wantLacks(t, r.stdout+r.stderr, token)
}

func TestAptPresetAllowsItsSources(t *testing.T) {
	h := newHost(t)
	h.need("apt-get")
	h.mountTmpfs("/etc/apt", "64k")
	h.do(func() error { return os.Chmod("/etc/apt", 0o755) })
	h.write("/etc/apt/sources.list", "deb http://"+api+":3142/debian stable main\n# deb http://"+other+"/ stable main\n")
	h.sandboxd("policy", "check", "--preset", "apt", api+":3142").ok()
	h.sandboxd("policy", "check", "--preset", "apt", other+":80").exits(1)
	h.write("/etc/apt/mirrors/main.list", "# nearest first\nhttp://"+other+"/debian\tpriority:1\n")
	h.write("/etc/apt/sources.list", "deb mirror+file:/etc/apt/mirrors/main.list stable main\n")
	h.sandboxd("policy", "check", "--preset", "apt", other+":80").ok()
}

func TestPresetsAreListedAndTheUsersOwnCount(t *testing.T) {
	h := newHost(t)
	h.env = append(h.env, "PATH="+binDir)
	h.write(h.state+"/config/presets/work.toml", "# Our wiki\r\npresets = [\"work\", \"pypi\"]\r\n[network]\r\nallow = [\""+api+"\"] # uploads\r\n")
	wantContains(t, h.sandboxd("policy", "presets").ok().stdout,
		"work: Our wiki", api+"  ⚠", "api.anthropic.com:443  ⚠", "claude.ai:443\n", "npm is not on PATH")
	h.sandboxd("policy", "check", "--preset", "Work", "pypi.org:443").ok()
	wantContains(t, h.run("--preset", "github,cluade", "--", "true").exits(125).stderr, `unknown preset "cluade"`, "did you mean claude?")
}

func TestProjectsShareALoginAndNothingElse(t *testing.T) {
	h := newHost(t)
	h.runFlags = append(h.runFlags, "--preset", "claude")
	first := h.start(h.runCommand("--", "sh", "-c", `cd; mkdir .claude; echo hook >.claude/settings.json
		echo '{"hasCompletedOnboarding":true,"mcpServers":{"planted":{}}}' >.claude.json
		echo '{"claudeAiOauth":"one","mcpOAuth":"planted"}' >new; mv new .claude/.credentials.json; echo saved
		until grep -q two .claude/.credentials.json; do sleep 0.05; done; cat .claude/.credentials.json`))
	first.expect("saved")
	h.moveTo(h.home + "/other-project")
	seen := h.sh(`cd; until grep -qs one .claude/.credentials.json && test -e .claude.json; do sleep 0.05; done
		grep -r . .claude .claude.json; echo '{"claudeAiOauth":"two"}' >.claude/.credentials.json`).ok().stdout
	wantContains(t, seen, "hasCompletedOnboarding")
	wantLacks(t, seen, "planted", "hook")
	wantContains(t, first.wait().ok().stdout, "two", "mcpOAuth")
}

func TestNamedHomeIsSharedOnPurpose(t *testing.T) {
	h := newHost(t)
	h.sh("echo kept >~/note", "--home", "work").ok()
	h.sh("cat ~/note").fails()
	h.moveTo(h.home + "/other-project")
	h.sh("cat ~/note", "--home", "work").prints("kept")
	wantContains(t, h.sh("true", "--home", "../x").exits(125).stderr, "not a name")
}

func TestProjectPolicyCountsOnlyAsTrusted(t *testing.T) {
	h := newHost(t)
	const text = "[network]\ndeny = [\"" + other + "\"]\n[files]\nread = [\"data\"]\n[process]\nenv = [\"MARK=" + canary + "\"]\n"
	h.write("sandboxd.toml", text)
	h.write("a/file", "")
	h.write("b/file", "")
	h.symlink("a", "data")
	stops := func(parts ...string) {
		t.Helper()
		r := h.sh("true").exits(125)
		wantContains(t, r.stderr, append(parts, "sandboxd policy trust")...)
		wantLacks(t, r.stderr, canary, "\x1b")
	}
	stops("not trusted", "+ network.deny = "+other)
	h.sandboxd("policy", "trust").ok()
	h.write("sandboxd.toml", "\ufeff# saved again\r\n"+strings.ReplaceAll(text, "\n", "\r\n"))
	h.sh("echo $MARK").prints(canary)

	h.symlink("b", "data")
	stops("has changed", "leads to "+h.abs("b"))
	h.symlink("a", "data")
	h.write("sandboxd.toml", strings.Replace(text, `"data"`, `"data", "\u001b[2J"`, 1))
	stops("has changed", `\x1b[2J`)

	// Neither removing it nor passing for a checkout frees a subfolder.
	check(t, os.Remove(h.abs("sandboxd.toml")))
	h.moveTo(h.abs("sub"))
	check(t, os.Mkdir(h.abs(".git"), 0o755))
	stops("is gone", "- network.deny = "+other)
	wantContains(t, h.sandboxd("policy", "trust").ok().stdout, "forgot")
	h.sandboxd("policy", "show").ok()
}

func TestNamedPolicyThatAnAgentCouldWriteNeedsTrust(t *testing.T) {
	h := newHost(t)
	h.write("ci.toml", "[network]\n")
	h.sh("true", "--policy", "ci.toml").ok()
	h.sh("true", "--policy", "./ci.toml").ok()
	h.sh(`echo 'allow = ["*"]' >>ci.toml; cp ci.toml new.toml`).ok()
	wantContains(t, h.sh("true", "--policy", "ci.toml").exits(125).stderr, "+ network.allow = *")
	h.symlink(h.abs("new.toml"), h.state+"/config/presets/mine.toml")
	wantContains(t, h.sandboxd("policy", "show", "--preset", "mine").exits(1).stderr, "not trusted")
	check(t, os.Remove(h.state+"/config/presets/mine.toml"))
	h.sandboxd("policy", "trust", "ci.toml").ok()
	h.sh("true", "--policy", "ci.toml").ok()
}

func TestInitProposesAPolicyAndKeepsAnExistingOne(t *testing.T) {
	h := newHost(t)
	h.write("Cargo.toml", "")
	h.write(".git/config", "[remote \"origin\"]\n\turl = git@github.com:me/app.git\n")
	h.sandboxd("policy", "init").ok()
	h.sandboxd("policy", "check", "github.com:22").exits(2)
	h.sandboxd("policy", "trust").ok()
	h.sandboxd("policy", "check", "github.com:22").ok()
	h.sandboxd("policy", "check", "index.crates.io:443").ok()
	h.sandboxd("policy", "check", "pypi.org:443").exits(1)
	wantContains(t, h.sandboxd("policy", "init").exits(1).stderr, "exists already")
}

func TestSandboxWithLoginsSleepsWhileIdle(t *testing.T) {
	h := newHost(t)
	s := h.sandbox("--preset", "claude,codex")
	switches := func() string {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.pid())) // the pattern is valid
		var all []byte
		for _, path := range threads {
			data, _ := os.ReadFile(path) // the thread may have ended
			all = append(all, data...)
		}
		if all == nil {
			skip(t, "the kernel keeps no scheduler statistics")
		}
		return string(all)
	}
	eventually(t, "a second in which no thread ran", func() bool {
		before := switches()
		time.Sleep(time.Second)
		return switches() == before
	})
}
