package gitguard

import (
	"bytes"
	"fmt"
	"os/user"
	"regexp"
	"strings"

	"github.com/go-git/gcfg/v2"
)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// entry is one setting. Its section and key are in lower case.
type entry struct {
	section, sub, key, value string
	hasSub, bare             bool // bare: a key with no "=", which means true
}

func (e entry) name() string {
	if e.hasSub {
		return e.section + "." + e.sub + "." + e.key
	}
	return e.section + "." + e.key
}

func (e entry) isInclude() bool {
	return e.key == "path" && (e.section == "include" || e.section == "includeif")
}

// Bytes that are not UTF-8, which git allows and the library does not, cross
// it as this private range.
const rawBytes = 0x10ff00

func parseConfig(data []byte) ([]entry, error) {
	entries, err := parseStrictly(data, func(s string) string { return s })
	if err == nil {
		return entries, nil
	}
	var wide []byte
	for _, b := range bytes.TrimPrefix(data, []byte("\ufeff")) {
		if b < 0x80 {
			wide = append(wide, b)
		} else {
			wide = append(wide, string(rawBytes+rune(b))...)
		}
	}
	// Git also allows a setting on its section's line.
	header := regexp.MustCompile(`((?:\A|[^\\\r]\r?\n)\s*\[[\w.-]+(?:[ \t]+"(?:[^"\\\n]|\\.)*")?\])[ \t]*([a-zA-Z])`)
	entries, again := parseStrictly(header.ReplaceAll(wide, []byte("$1\n$2")), func(s string) string {
		var narrow []byte
		for _, r := range s {
			narrow = append(narrow, byte(r))
		}
		return string(narrow)
	})
	if again != nil {
		return nil, fmt.Errorf("it is not valid git config: %.200s", again.Error())
	}
	return entries, nil
}

func parseStrictly(data []byte, decode func(string) string) (entries []entry, err error) {
	err = gcfg.ReadWithOptions(bytes.NewReader(data), gcfg.WithCallback(func(e gcfg.Event) error {
		if e.Key != "" {
			entries = append(entries, entry{
				section: strings.ToLower(e.Section), sub: decode(e.Subsection), key: strings.ToLower(e.Key),
				value: decode(e.Value), hasSub: e.HasSubsection, bare: e.BlankValue,
			})
		}
		return nil
	}))
	return entries, err
}

func formatConfig(entries []entry) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var out []byte
	last := ""
	for _, e := range entries {
		header := "[" + e.section + "]\n"
		if e.hasSub {
			header = "[" + e.section + ` "` + quote(e.sub) + "\"]\n"
		}
		if header != last {
			out, last = append(out, header...), header
		}
		out = append(out, "\t"+e.key...)
		if !e.bare {
			out = append(out, ` = "`+quote(e.value)+`"`...)
		}
		out = append(out, '\n')
	}
	return out
}

// expand reads a path in config as git does. A relative one starts at dir.
func expand(path, dir, home string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		name, rest, _ := strings.Cut(rest, "/")
		if name == "" {
			return home + "/" + rest
		}
		if u, err := user.Lookup(name); err == nil {
			return u.HomeDir + "/" + rest
		}
	}
	return from(dir, path)
}
