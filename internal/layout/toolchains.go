package layout

// toolchain says which parts of a tool's folder hold programs and runtimes.
// The rest, where credentials and caches live, stays out.
type toolchain struct {
	variable string // names the root, if the user has moved it
	roots    string // the usual ones: below the home, or absolute
	show     string // patterns below the root
	writes   bool   // it keeps a cache in its root
}

func toolchains() []toolchain {
	const (
		shims = "bin libexec shims versions version plugins completions"
		conda = "bin condabin envs lib libexec include share ssl conda-meta etc/profile.d"
	)
	return []toolchain{
		{roots: ".", show: ".tool-versions .terminfo"},
		{roots: ".local", show: "bin lib libexec include"},
		{roots: ".local/share/claude", show: "versions"},

		{variable: "NVM_DIR", roots: ".nvm .config/nvm",
			show: "nvm.sh nvm-exec alias versions/*/*/bin versions/*/*/lib versions/*/*/include"},
		{variable: "FNM_DIR", roots: ".fnm .local/share/fnm",
			show: "aliases node-versions/*/*/bin node-versions/*/*/lib node-versions/*/*/include"},
		{variable: "VOLTA_HOME", roots: ".volta", show: "bin tools layout.v*"},
		{variable: "PNPM_HOME", roots: ".local/share/pnpm", show: "global nodejs .tools", writes: true},
		{variable: "BUN_INSTALL", roots: ".bun", show: "bin install/global", writes: true},
		{variable: "DENO_INSTALL", roots: ".deno", show: "bin"},

		{variable: "PYENV_ROOT", roots: ".pyenv", show: shims + " pyenv.d"},
		{roots: ".local/share/uv", show: "python tools"},
		{variable: "PIPX_HOME", roots: ".local/share/pipx .local/pipx", show: "venvs shared"},
		{variable: "MAMBA_ROOT_PREFIX", roots: "miniconda3 anaconda3 miniforge3 mambaforge micromamba", show: conda},
		{roots: ".conda", show: "envs"},

		{variable: "RUSTUP_HOME", roots: ".rustup", show: "toolchains settings.toml"},
		{variable: "CARGO_HOME", roots: ".cargo", show: "bin env", writes: true},
		{variable: "GOPATH", roots: "go", show: "bin", writes: true},
		{roots: "sdk", show: "go1*"},

		{variable: "RBENV_ROOT", roots: ".rbenv", show: shims + " rbenv.d"},
		{variable: "SDKMAN_DIR", roots: ".sdkman", show: "candidates"},
		{variable: "DOTNET_ROOT", roots: ".dotnet", show: "host packs sdk sdk-manifests shared templates tools"},
		{roots: ".ghcup", show: "bin ghc"},

		{variable: "MISE_DATA_DIR", roots: ".local/share/mise", show: "installs shims plugins"},
		{variable: "ASDF_DATA_DIR", roots: ".asdf", show: "bin lib libexec installs shims plugins asdf.sh version.txt"},
		{variable: "HOMEBREW_PREFIX", roots: ".linuxbrew /home/linuxbrew/.linuxbrew",
			show: "bin sbin lib libexec include share opt Cellar etc/ca-certificates etc/openssl*"},
	}
}

// runtime recognises an installation by a file beside its bin folder, wherever it is.
type runtime struct{ marker, show string }

func runtimes() []runtime {
	return []runtime{
		{marker: "pkg/tool", show: "api bin lib misc pkg src go.env VERSION"},
		{marker: "lib/node_modules", show: "bin lib include"},
		{marker: "pyvenv.cfg", show: "bin lib lib64 include pyvenv.cfg"},
		{marker: "lib/python3*", show: "bin lib include"},
		{marker: "lib/ruby", show: "bin lib include"},
		{marker: "lib/modules", show: "bin conf include jmods lib release"},
	}
}
