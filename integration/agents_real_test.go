package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

// developerHome lays the home out as a developer's is: agents installed under
// a version manager, dotfiles that are links, and a space in the project's path.
func (h *host) developerHome() {
	h.t.Helper()
	h.need("node")
	packages, err := filepath.Abs("../.cache/agents/node_modules")
	check(h.t, err)
	if _, err := os.Stat(packages + "/@openai/codex"); err != nil {
		skip(h.t, "Claude Code and Codex are not installed; 'make test-deps' installs them")
	}
	node := h.home + "/.nvm/versions/node/v22.0.0"
	h.do(func() error {
		return errors.Join(os.MkdirAll(node+"/lib/node_modules", 0o755), unix.Mount(packages, node+"/lib/node_modules", "", unix.MS_BIND, ""))
	})
	h.symlink("../lib/node_modules/@anthropic-ai/claude-code/bin/claude.exe", node+"/bin/claude")
	h.symlink("../lib/node_modules/@openai/codex/bin/codex.js", node+"/bin/codex")
	h.env = append(h.env, "PATH="+node+"/bin:"+os.Getenv("PATH"), "NVM_DIR="+h.home+"/.nvm")
	for _, name := range []string{".bashrc", ".gitconfig", ".claude/settings.json", ".codex/config.toml"} {
		h.symlink(h.write(h.home+"/dotfiles/"+name, "# "+canary+"\n"), h.home+"/"+name)
	}
	h.moveTo(h.home + "/My Projects/web app")
}

// moveTo makes a folder the one where commands start.
func (h *host) moveTo(project string) {
	h.t.Helper()
	h.project = project
	check(h.t, os.MkdirAll(project, 0o755))
}

// events answers with server-sent events, each named by its type.
func events(t *testing.T, w http.ResponseWriter, all ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range all {
		var event struct{ Type string }
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			t.Error(err)
		}
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event.Type, data)
	}
}

// anthropicAPI asks for one file to be written, and then says "all done".
func anthropicAPI(t *testing.T, credential, file string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client judges the outcome
		if r.URL.Path != "/v1/messages" || r.Header.Get("X-Api-Key") != credential && r.Header.Get("Authorization") != "Bearer "+credential {
			http.NotFound(w, r)
			return
		}
		block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"all done"}`, "end_turn"
		if !strings.Contains(string(body), `"tool_use_id"`) {
			block, stop = `{"type":"tool_use","id":"toolu_1","name":"Write","input":{}}`, "tool_use"
			delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, fmt.Sprintf(`{"file_path":%q,"content":%q}`, file, greeting))
		}
		events(t, w,
			`{"type":"message_start","message":{"id":"msg_`+stop+`","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
			`{"type":"content_block_start","index":0,"content_block":`+block+`}`,
			`{"type":"content_block_delta","index":0,"delta":`+delta+`}`,
			`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}}`,
			`{"type":"message_stop"}`)
	}
}

func TestClaudeCodeEditsAFile(t *testing.T) {
	t.Parallel()
	const credential = "sk-ant-api03-" + realValue + realValue
	for name, logIn := range map[string]func(*host){
		"with a key": func(h *host) { h.env = append(h.env, "ANTHROPIC_API_KEY="+credential) },
		"with another project's login": func(h *host) {
			project := h.project
			h.moveTo(h.home + "/other-project")
			h.sh(`mkdir ~/.claude; cd ~/.claude; echo '{"claudeAiOauth":{"accessToken":"`+credential+
				`","refreshToken":"r","expiresAt":4102444800000,"scopes":["user:inference"]}}' >new; mv new .credentials.json`,
				"--preset", "claude").ok()
			h.moveTo(project)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			needTUN(t)
			h.developerHome()
			logIn(h)
			h.nameSites()
			h.serveTLS(lab.FarIP, 443, anthropicAPI(t, credential, h.abs("note.txt")))
			h.env = append(h.env, "ANTHROPIC_BASE_URL=https://"+api, "SSL_CERT_FILE="+caFile, "NODE_EXTRA_CA_CERTS="+caFile)
			h.run("--preset", "claude", "--allow-private", api, "--",
				"claude", "-p", "Write a note", "--permission-mode", "acceptEdits").prints("all done")
			wantEqual(t, "the note", h.read("note.txt"), greeting)
			// A login is left alone, and a key is swapped.
			wantEqual(t, "whether a request had the secret", strings.Contains(h.sandboxd("log").stdout, "with the secret ANTHROPIC_API_KEY"),
				name == "with a key")
		})
	}
}

func TestInteractiveClaudeCodeIsPromptedAndAnswered(t *testing.T) {
	const credential = "sk-ant-api03-" + realValue + realValue
	h := newAgentHost(t)
	needTUN(t)
	h.developerHome()
	h.nameSites()
	h.serveTLS(lab.FarIP, 443, anthropicAPI(t, credential, h.abs("note.txt")))
	h.env = append(h.env, "ANTHROPIC_API_KEY="+credential, "ANTHROPIC_BASE_URL=https://"+api, "SSL_CERT_FILE="+caFile, "NODE_EXTRA_CA_CERTS="+caFile)
	h.create("fix", `echo '{"hasCompletedOnboarding":true}' >"${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json"; exec claude --permission-mode default`,
		"--preset", "claude", "--allow-private", api)
	answer := func(question string, keys ...string) {
		h.awaitScreen("fix", question)
		h.agent("wait", "fix", "--until", "blocked").prints("blocked")
		wantContains(t, h.agent("prompt", "fix", "no").exits(1).stderr, "shows a menu")
		h.agent(append([]string{"send-keys", "fix"}, keys...)...).ok()
	}
	answer("I trust this folder", "Down", "Enter")
	answer("use this API key", "Up", "Enter")
	h.awaitScreen("fix", "for shortcuts")
	h.agent("prompt", "fix", "Write a note").ok()
	answer("create note.txt?", "Enter")
	h.awaitScreen("fix", "all done")
	h.agent("wait", "fix", "--until", "idle").prints("idle")
	wantEqual(t, "the note", h.read("note.txt"), greeting)
}

// openAIAPI asks for a command that writes note.txt, and then says "all done".
func openAIAPI(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client judges the outcome
		if r.URL.Path != "/v1/responses" || r.Header.Get("Authorization") != "Bearer sk-"+realValue {
			http.NotFound(w, r)
			return
		}
		item := `{"type":"message","role":"assistant","id":"m","content":[{"type":"output_text","text":"all done"}]}`
		if !strings.Contains(string(body), `"function_call_output"`) {
			// Codex uses a login shell, which must still find the version manager's programs.
			item = fmt.Sprintf(`{"type":"function_call","call_id":"c","name":"exec_command","arguments":%q}`,
				`{"cmd":"command -v claude && printf '`+greeting+`' >note.txt"}`)
		}
		events(t, w, `{"type":"response.created","response":{"id":"r"}}`,
			`{"type":"response.output_item.done","item":`+item+`}`, `{"type":"response.completed","response":{"id":"r"}}`)
	}
}

func TestCodexEditsAFile(t *testing.T) {
	h := newHost(t)
	needTUN(t)
	h.developerHome()
	h.nameSites()
	h.serveTLS(lab.FarIP, 443, openAIAPI(t))
	h.env = append(h.env, "OPENAI_API_KEY=sk-"+realValue, "OPENAI_BASE_URL=https://"+api+"/v1", "SSL_CERT_FILE="+caFile)
	own := "workspace-write" // Codex's own sandbox, nested in ours, which root cannot have
	if os.Getuid() == 0 {
		own = "danger-full-access"
	}
	h.run("--preset", "codex", "--allow-private", api, "--",
		"codex", "exec", "--skip-git-repo-check", "--sandbox", own, "--model", "mock", "-c", "model_provider=mock",
		"-c", `model_providers.mock={name="mock",base_url="https://`+api+`/v1",env_key="OPENAI_API_KEY"}`,
		"Write a note").prints("all done")
	wantEqual(t, "the note", h.read("note.txt"), greeting)
}
