package gitguard

import (
	"net/url"
	"slices"
	"strings"
)

// plainCore lists the keys of [core] that name no program and no path.
const plainCore = `repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks
	autocrlf eol safecrlf whitespace quotepath abbrev commentchar commentstring compression loosecompression
	sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex commitgraph multipackindex trustctime
	checkstat ignorestat longpaths fscache fsync fsyncmethod bigfilethreshold packedgitlimit packedgitwindowsize
	deltabasecachelimit sharedrepository warnambiguousrefs`

// harmless reports whether a setting can neither make git run a program nor
// hand the user's credentials to another host. Sections that exist to do either
// are harmless only by exception; elsewhere the key's name decides.
func harmless(e entry) bool {
	switch e.section {
	case "core":
		switch e.key {
		case "editor", "pager":
			return commonProgram(e.value)
		case "fsmonitor":
			return isBoolean(e)
		case "hookspath":
			return e.value == "/dev/null"
		}
		return listed(plainCore+" excludesfile attributesfile", e.key)
	case "alias":
		return plainAlias(e.value)
	case "pager":
		return isBoolean(e) || commonProgram(e.value)
	case "filter":
		return isLFS(e)
	case "credential":
		return listed("username usehttppath", e.key) || e.key == "helper" && (e.value == "" || e.value == "cache")
	case "http":
		return listed("postbuffer version lowspeedlimit lowspeedtime maxrequests", e.key)
	case "gpg":
		return listed("format mintrustlevel allowedsignersfile", e.key)
	case "protocol":
		return e.key == "version" || e.sub == "file"
	case "difftool", "mergetool":
		return listed("prompt keepbackup trustexitcode", e.key)
	case "include", "includeif", "url", "hook", "browser", "man", "guitool", "instaweb", "sendemail", "imap", "trace2":
		return false
	case "lfs":
		return !strings.HasPrefix(strings.ToLower(e.sub), "extension") && !listed("path args standalonetransferagent storage", e.key)
	case "remote", "submodule", "branch":
		if listed("url pushurl remote pushremote pushdefault update", e.key) {
			transport, _, helper := strings.Cut(e.value, "::")
			return strings.IndexAny(e.value, "-!") != 0 && (!helper || strings.Contains(transport, "["))
		}
	}
	const running = `command cmd program external textconv driver helper editor pager tool browser viewer hook
		uploadpack receivepack vcs proxy difffilter templatedir twohead octopus outputdirectory`
	return !slices.ContainsFunc(strings.Fields(running), func(suffix string) bool { return strings.HasSuffix(e.key, suffix) }) ||
		commonProgram(e.value)
}

func isBoolean(e entry) bool {
	return e.value == "" || listed("true false yes no on off 1 0", strings.ToLower(e.value))
}

func commonProgram(value string) bool {
	return value == "code --wait" || listed("true false cat less more delta vi vim nvim nano emacs vimdiff meld", value)
}

func isLFS(e entry) bool {
	return e.sub == "lfs" && (e.key == "required" || slices.Contains([]string{
		"git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process",
		"git-lfs smudge --skip -- %f", "git-lfs filter-process --skip",
	}, e.value))
}

// plainAlias accepts aliases of commands that take no program as an argument.
func plainAlias(value string) bool {
	command, rest, _ := strings.Cut(value, " ")
	return listed("add blame branch checkout cherry-pick commit diff log merge reflog reset restore show stash status switch tag", command) &&
		!strings.Contains(strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(rest), "--ou") // --output
}

// carried reports whether one of the user's settings is copied into a sandbox.
// None holds a credential or needs a file or key that stays outside.
func carried(e entry) bool {
	switch e.section {
	case "user", "author", "committer":
		return e.key == "name" || e.key == "email"
	case "core":
		return listed("autocrlf eol safecrlf whitespace quotepath abbrev commentchar commentstring filemode ignorecase", e.key)
	case "alias":
		return strings.IndexAny(e.value, "-!") != 0 && !strings.Contains(e.value, "://") && !strings.Contains(e.value, "-c ") ||
			plainAlias(e.value)
	case "filter":
		return isLFS(e)
	case "url":
		return e.key == "insteadof" && plainURL(e.sub) && !strings.Contains(strings.Replace(e.value, "git@", "", 1), "@")
	case "color", "advice", "column", "pretty", "rebase", "rerere", "status", "stash", "log", "grep", "apply", "pull":
		return harmless(e)
	}
	return listed(`init.defaultbranch push.default push.followtags fetch.prune fetch.prunetags commit.verbose commit.cleanup
		merge.conflictstyle merge.ff merge.autostash merge.log diff.algorithm diff.renames diff.colormoved diff.context
		diff.mnemonicprefix diff.noprefix diff.submodule branch.sort tag.sort submodule.recurse safe.directory
		i18n.commitencoding i18n.logoutputencoding`, e.name())
}

func plainURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && listed("https http", u.Scheme) && u.User == nil && u.RawQuery == "" && u.Fragment == ""
}
