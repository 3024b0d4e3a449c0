package policy

import (
	"fmt"
	"strings"
	"unicode"
)

// Entry is a setting, or one element of a list, for display.
type Entry struct {
	Key    string `json:"key"`    // such as "network.allow"
	Value  string `json:"value"`  // canonical; never a variable's value
	Origin string `json:"origin"` // "file:line", a flag or "default"
}

// Entries lists all that the file says, and the defaults of what it does not.
func (f File) Entries() []Entry {
	var all []Entry
	for _, k := range f.keys() {
		for _, entry := range k.field.entries() {
			entry.Key = k.path
			all = append(all, entry)
		}
	}
	for _, r := range f.Imposed {
		all = append(all, Entry{"imposed." + string(r.Kind), r.String(), r.Origin.String()})
	}
	return all
}

// TOML returns the Entries as a policy file, with their origins as comments.
// It loads as the same policy, except that variables' values are hidden.
func (f File) TOML() string {
	var out strings.Builder
	current := ""
	for _, k := range f.keys() {
		if list, ok := k.field.(tableList); ok {
			out.WriteString(list.toml(k.path))
			continue
		}
		table, name := splitKey(k.path)
		if table != current {
			fmt.Fprintf(&out, "\n[%s]\n", table)
			current = table
		}
		switch entries := k.field.entries(); {
		case k.field.shape() == shapeBool:
			fmt.Fprintf(&out, "%s = %s # %s\n", name, entries[0].Value, entries[0].Origin)
		case k.field.shape() == shapeText:
			fmt.Fprintf(&out, "%s = %s # %s\n", name, tomlString(entries[0].Value), entries[0].Origin)
		case len(entries) == 0:
			fmt.Fprintf(&out, "%s = []\n", name)
		default:
			fmt.Fprintf(&out, "%s = [\n", name)
			for _, entry := range entries {
				fmt.Fprintf(&out, "  %s, # %s\n", tomlString(entry.Value), entry.Origin)
			}
			out.WriteString("]\n")
		}
	}
	for i, r := range f.Imposed {
		if i == 0 {
			out.WriteString("\n# Imposed on top of the above:\n")
		}
		fmt.Fprintf(&out, "# %s %s (%s)\n", r.Kind, r, r.Origin)
	}
	return strings.TrimPrefix(out.String(), "\n")
}

// tomlString escapes all that a terminal might act on, which is more than TOML asks.
func tomlString(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\U%08X`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// splitKey returns an empty table for a key at the top of the file.
func splitKey(path string) (table, name string) {
	dot := strings.LastIndexByte(path, '.')
	return path[:max(dot, 0)], path[dot+1:]
}
