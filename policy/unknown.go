package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

func unknownKey(path string, keys []key) *Error {
	table, name := splitKey(path)
	var siblings []string
	for _, k := range keys {
		if t, n := splitKey(k.path); t == table {
			siblings = append(siblings, n)
		}
	}
	fix := "put it below one of the tables " + strings.Join(tables(keys), ", ")
	if len(siblings) > 0 {
		fix = "the keys here are " + strings.Join(siblings, ", ")
	}
	if k, ok := nearestKey(name, keys); ok {
		if _, ok := k.field.(tableList); ok {
			return problem("write [["+k.path+"]] on a line of its own, with its keys below", "unknown key %s", quote(path))
		}
		switch rightTable, rightName := splitKey(k.path); rightTable {
		case table:
			fix = fmt.Sprintf("did you mean %s?", rightName)
		case "":
			fix = fmt.Sprintf("put %s above the first table", rightName)
		default:
			fix = fmt.Sprintf("put %s below [%s]", rightName, rightTable)
		}
	}
	return problem(fix, "unknown key %s", quote(path))
}

func unknownTable(path string, keys []key) *Error {
	known := tables(keys)
	fix := "the tables are " + strings.Join(known, ", ")
	_, name := splitKey(path)
	if i := max(nearest("["+path+"]", known), nearest("[["+path+"]]", known)); i >= 0 {
		fix = fmt.Sprintf("did you mean %s?", known[i])
	} else if k, ok := nearestKey(name, keys); ok {
		table, name := splitKey(k.path)
		fix = fmt.Sprintf("write %s = ... below [%s]", name, table)
	}
	return problem(fix, "unknown table %s", quote(path))
}

// tables returns the tables' headers.
func tables(keys []key) []string {
	var headers []string
	for _, k := range keys {
		if table, _ := splitKey(k.path); table != "" {
			headers = append(headers, "["+table+"]")
		} else if _, ok := k.field.(tableList); ok {
			headers = append(headers, "[["+k.path+"]]")
		}
	}
	return slices.Compact(headers)
}

// nearestKey also knows each key by its flag, so "ro" leads to files.read.
func nearestKey(name string, keys []key) (key, bool) {
	var names []string
	for _, k := range keys {
		_, own := splitKey(k.path)
		names = append(names, own, strings.TrimPrefix(k.flag, "--"))
	}
	i := nearest(name, names)
	if i < 0 {
		return key{}, false
	}
	return keys[i/2], true
}

// nearest returns the index of the likeliest candidate for a mistyped word, or -1.
func nearest(word string, candidates []string) int {
	const longest = 64
	if len(word) > longest {
		return -1
	}
	best, least := -1, max(2, len(word)/3)+1
	for i, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(word, candidate); distance < min(least, len(candidate)) {
			best, least = i, distance
		}
	}
	return best
}
