package policy

import (
	"cmp"
	"slices"
	"strings"
)

// MethodWebSocket stands for a GET that opens a WebSocket. That is a channel
// both ways, so a rule for GET does not allow it.
const MethodWebSocket = "WEBSOCKET"

const anyMethod = "*"

// HTTPRule allows some requests to a site. A host that has any such rule gets
// no other request.
type HTTPRule struct {
	Site    Site
	Methods []string // in upper case, or "*"
	Paths   []string // patterns in normal form
	Origin  Origin
}

// String returns the rule as its flag takes it.
func (r HTTPRule) String() string {
	text := strings.Join(r.Methods, ",")
	for _, path := range r.Paths {
		text += " " + r.Site.String() + path
	}
	return text
}

func (r HTTPRule) entry() Entry { return Entry{Value: r.String(), Origin: r.Origin.String()} }

func (r HTTPRule) toml() string {
	return "host = " + tomlString(r.Site.String()) + "\nmethods = " + tomlList(r.Methods) + "\npaths = " + tomlList(r.Paths) + "\n"
}

// ParseMethod returns a method in upper case. A failure is an [*Error].
func ParseMethod(text string) (string, error) {
	if !isMethod(text) {
		return "", badMethod(text)
	}
	return strings.ToUpper(text), nil
}

func isMethod(text string) bool {
	const longest = 32
	return text != "" && len(text) <= longest && !strings.ContainsFunc(text, func(r rune) bool { return !isNameChar(r) })
}

func badMethod(text string) *Error {
	return problem("give a method such as GET or POST", "%s is not a method", quote(text))
}

func (r *HTTPRule) addMethods(list string) *Error {
	for method := range strings.SplitSeq(list, ",") {
		method = strings.TrimSpace(method)
		if method != anyMethod && !isMethod(method) {
			return badMethod(method)
		}
		if method = strings.ToUpper(method); method == "CONNECT" {
			return problem("remove it", "CONNECT opens a tunnel, which could not be inspected")
		}
		r.Methods = append(r.Methods, method)
	}
	return nil
}

func (r *HTTPRule) addPath(text string) *Error {
	pattern, err := parsePattern(text)
	r.Paths = append(r.Paths, pattern)
	return err
}

// splitURL divides [SCHEME://]HOST[:PORT][/PATH] before the path.
func splitURL(text string) (site, path string) {
	start := 0
	if scheme, _, ok := strings.Cut(text, "://"); ok && !strings.Contains(scheme, "/") {
		start = len(scheme + "://")
	}
	if i := strings.IndexAny(text[start:], "/?#"); i >= 0 {
		return text[:start+i], text[start+i:]
	}
	return text, ""
}

// parseHTTPRule reads the flag: METHOD[,METHOD] HOST[/PATH] [HOST[/PATH]...].
func parseHTTPRule(text string, from source) (rules []HTTPRule, _ *Error) {
	words := strings.Fields(strings.ReplaceAll(text, ", ", ","))
	if len(words) < 2 {
		return nil, problem("write it in quotes, as in 'GET,HEAD api.github.com/repos/acme/**'", "the HTTP rule needs methods and a host")
	}
	for _, word := range words[1:] {
		host, path := splitURL(word)
		rule := HTTPRule{Origin: from.origin}
		sites, err := parseSites(host)
		if err := cmp.Or(rule.addMethods(words[0]), err, rule.addPath(cmp.Or(path, "/**"))); err != nil {
			return nil, err
		}
		rules = append(rules, rule.at(sites)...)
	}
	return rules, nil
}

func (r HTTPRule) at(sites []Site) (rules []HTTPRule) {
	for _, r.Site = range sites {
		rules = append(rules, r)
	}
	return rules
}

func httpTable(t table) ([]HTTPRule, *Error) {
	rule := HTTPRule{Origin: t.origin}
	var sites []Site
	err := cmp.Or(t.each("host", func(text string) *Error {
		if host, path := splitURL(text); len(path) > 1 && !strings.Contains(host, "@") {
			return problem("give the host alone, and put the path in paths", "the host %s is followed by a path", quote(host))
		}
		more, err := parseSites(text)
		sites = append(sites, more...)
		return err
	}), t.each("methods", rule.addMethods), t.each("paths", rule.addPath))
	switch {
	case err != nil:
		return nil, err
	case sites == nil:
		return nil, problem(`add host = "api.example.com"`, "the HTTP rule has no host")
	case rule.Methods == nil && rule.Paths == nil:
		return nil, problem(`add methods = ["GET"], paths = ["/docs/**"] or both`, "the HTTP rule has neither methods nor paths")
	case rule.Methods == nil:
		rule.Methods = []string{anyMethod}
	case rule.Paths == nil:
		rule.Paths = []string{"/**"}
	}
	return rule.at(sites), nil
}

// ParseURL reads a request's URL as a person types it, and returns its target
// and escaped path. With no scheme or port it is HTTPS. A failure is an [*Error].
func ParseURL(text string) (Target, string, error) {
	site, path := splitURL(strings.TrimSpace(text))
	if !strings.Contains(site, ":") {
		site += ":443"
	}
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		path = path[:i]
	}
	target, err := ParseTarget(site)
	return target, cmp.Or(path, "/"), err
}

// Reinspected returns deny rules for the hosts whose HTTP rules or secrets
// differ between two files. Inspection is fixed when a sandbox starts, so these
// keep one that is running from going by rules that no longer hold.
func Reinspected(started, now File) []Rule {
	terms := func(f File) map[Hosts][]string {
		all := map[Hosts][]string{}
		for _, rule := range f.HTTP {
			all[rule.Site.Hosts] = append(all[rule.Site.Hosts], rule.String())
		}
		for _, s := range f.Secrets {
			for _, site := range s.Sites {
				all[site.Hosts] = append(all[site.Hosts], s.entry().Value)
			}
		}
		for hosts, list := range all {
			all[hosts] = slices.Compact(slices.Sorted(slices.Values(list)))
		}
		return all
	}
	var rules []Rule
	before, after := terms(started), terms(now)
	for _, side := range []map[Hosts][]string{before, after} {
		for hosts := range side {
			if !slices.Equal(before[hosts], after[hosts]) {
				rules = append(rules, Rule{Kind: Deny, Hosts: hosts,
					Origin: Origin{Source: "its secrets or HTTP rules have changed; start the sandbox again"}})
			}
		}
	}
	return rules
}
