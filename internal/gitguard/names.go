package gitguard

// toolConfig lists what editors, agents, shells and hook managers read from a
// checkout's top and may run without asking.
const toolConfig = `
	sandboxd.toml
	.vscode .idea .zed .helix .devcontainer .devcontainer.json .nvim.lua .nvimrc .exrc .dir-locals.el
	.claude .mcp.json .codex .cursor .gemini .windsurf .continue .roo .kiro .amazonq .opencode opencode.json .aider.conf.yml
	.envrc .mise.toml mise.toml
	.husky .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml`

// hookNames lists the files that git runs from a hooks folder.
const hookNames = `
	applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`
