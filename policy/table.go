package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// table is one [[table]] as it was written. Every value is a list of texts.
type table struct {
	source
	name  string
	cells map[string]cell
}

type cell struct {
	texts  []string
	isList bool
	origin Origin
}

// each passes on a key's texts, and gives an error the key's line.
func (t table) each(key string, take func(string) *Error) *Error {
	for _, text := range t.cells[key].texts {
		if err := take(strings.TrimSpace(text)); err != nil {
			return err.at(t.cells[key].origin)
		}
	}
	return nil
}

// one is each for a key that takes a single text.
func (t table) one(key string, take func(string) *Error) *Error {
	if c := t.cells[key]; c.isList {
		return problem(fmt.Sprintf(`write %s = "..."`, key), "%s.%s must be text, not a list", t.name, key).at(c.origin)
	}
	return t.each(key, take)
}

// tableItem is an element of a list of tables.
type tableItem interface {
	item
	toml() string // its keys, one to a line
}

// tableList is a field that a file writes as [[tables]], and a flag as text.
type tableList interface {
	columns() []string
	add(table) *Error
	toml(name string) string
}

type tablesField[T tableItem] struct {
	listField[T]
	keys  []string
	build func(table) ([]T, *Error)
}

func tablesOf[T tableItem](items *[]T, parse func(string, source) ([]T, *Error), build func(table) ([]T, *Error), keys ...string) field {
	return tablesField[T]{listField[T]{items, parse}, keys, build}
}

func (f tablesField[T]) merge(later field) { f.listField.merge(later.(tablesField[T]).listField) }
func (f tablesField[T]) columns() []string { return f.keys }

func (f tablesField[T]) add(t table) *Error {
	items, err := f.build(t)
	*f.items = append(*f.items, items...)
	return err
}

func (f tablesField[T]) toml(name string) string {
	var out strings.Builder
	for _, item := range *f.items {
		fmt.Fprintf(&out, "\n[[%s]] # %s\n%s", name, item.entry().Origin, item.toml())
	}
	return out.String()
}

func tomlList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = tomlString(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func texts[T fmt.Stringer](items []T) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = item.String()
	}
	return all
}

func (d *decoder) tableList(path string) tableList {
	for _, k := range d.keys {
		if list, ok := k.field.(tableList); ok && k.path == path {
			return list
		}
	}
	return nil
}

func (d *decoder) openTable(name string) {
	d.open = &table{source{d.origin, d.dir}, name, map[string]cell{}}
}

// closeTable adds the table that is open, if one is, to its list.
func (d *decoder) closeTable() *Error {
	t := d.open
	if t == nil {
		return nil
	}
	d.open = nil
	err := d.tableList(t.name).add(*t)
	if err != nil {
		if d.origin = t.origin; err.Origin != (Origin{}) {
			d.origin = err.Origin
		}
	}
	return err
}

// cell reads a key of the open table. Singular and plural are the same key.
func (d *decoder) cell(node *unstable.Node) *Error {
	t, name := d.open, d.path("", node)
	columns := d.tableList(t.name).columns()
	i := slices.IndexFunc(columns, func(c string) bool { return strings.TrimSuffix(c, "s") == strings.TrimSuffix(name, "s") })
	if i < 0 {
		fix := "the keys here are " + strings.Join(columns, ", ")
		if near := nearest(name, columns); near >= 0 {
			fix = fmt.Sprintf("did you mean %s?", columns[near])
		} else if k, ok := nearestKey(name, d.keys); ok && strings.HasSuffix("."+k.path, "."+name) {
			fix = unknownKey(t.name+"."+name, d.keys).Fix
		}
		return problem(fix, "unknown key %s", quote(t.name+"."+name))
	}
	name = columns[i]
	if old, ok := t.cells[name]; ok {
		return problem("join the two into one, or start another [["+t.name+"]]", "%s.%s is already on line %d", t.name, name, old.origin.Line)
	}
	value := node.Value()
	c, elements := cell{origin: d.origin, isList: value.Kind == unstable.Array}, []*unstable.Node{value}
	if c.isList {
		elements = nil
		for it := value.Children(); it.Next(); {
			elements = append(elements, it.Node())
		}
	}
	for _, element := range elements {
		if element.Kind != unstable.String {
			return problem("put it in quotes", "%s.%s must be text, not %s", t.name, name, kindName(element.Kind))
		}
		c.texts = append(c.texts, string(element.Data))
	}
	if len(c.texts) == 0 {
		return problem("add an entry, or remove the key", "%s.%s is empty", t.name, name)
	}
	t.cells[name] = c
	return nil
}

// inlineTables reads name = [{...}, {...}].
func (d *decoder) inlineTables(name string, value *unstable.Node) *Error {
	misshapen := problem("write [["+name+"]] on a line of its own, with its keys below", "%s must be a list of tables", name)
	if value.Kind != unstable.Array {
		return misshapen
	}
	for tables := value.Children(); tables.Next(); {
		if tables.Node().Kind != unstable.InlineTable {
			return misshapen
		}
		d.advance(int(tables.Node().Raw.Offset))
		d.openTable(name)
		for it := tables.Node().Children(); it.Next(); {
			if err := d.cell(it.Node()); err != nil {
				return err
			}
		}
		if err := d.closeTable(); err != nil {
			return err
		}
	}
	return nil
}
