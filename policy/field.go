package policy

import (
	"fmt"
	"slices"
	"strings"
)

// key ties a TOML key and a flag to one field of one File.
type key struct {
	path  string // "table.name"
	flag  string
	field field
}

// source is where a value was written.
type source struct {
	origin Origin
	dir    string // what relative paths start from
}

// shape is the TOML type that a key takes.
type shape uint8

const (
	shapeList shape = iota
	shapeText
	shapeBool
)

// field is what reading, merging and showing need of a key's value.
type field interface {
	shape() shape
	set(text string, from source) *Error // adds to a list, replaces a setting
	reset()                              // to the default
	merge(later field)                   // the same key's field in another File
	entries() []Entry                    // without their Key
}

// item is an element of a list.
type item interface{ entry() Entry }

// numeric marks a field whose text may also be written as a TOML number.
type numeric struct{ field }

func (n numeric) merge(later field) { n.field.merge(later.(numeric).field) }

type listField[T item] struct {
	items *[]T
	parse func(string, source) ([]T, *Error)
}

func listOf[T item](items *[]T, parse func(string, source) ([]T, *Error)) field {
	return listField[T]{items, parse}
}

func (l listField[T]) shape() shape { return shapeList }
func (l listField[T]) reset()       { *l.items = nil }

func (l listField[T]) set(text string, from source) *Error {
	items, err := l.parse(text, from)
	*l.items = append(*l.items, items...)
	return err
}

func (l listField[T]) merge(later field) {
	*l.items = append(*l.items, *later.(listField[T]).items...)
}

func (l listField[T]) entries() []Entry {
	entries := make([]Entry, len(*l.items))
	for i, item := range *l.items {
		entries[i] = item.entry()
	}
	return entries
}

type settingField[T any] struct {
	setting  *Setting[T]
	form     shape
	fallback T
	parse    func(string) (T, *Error)
}

func textOf[T any](setting *Setting[T], fallback T, parse func(string) (T, *Error)) field {
	return settingField[T]{setting, shapeText, fallback, parse}
}

// choiceOf takes one of a few words, the first of which is the default.
func choiceOf[T ~string](setting *Setting[T], choices ...T) field {
	return textOf(setting, choices[0], func(text string) (T, *Error) { return choose(text, choices...) })
}

func boolOf(setting *Setting[bool], fallback bool) field {
	return settingField[bool]{setting, shapeBool, fallback, func(text string) (bool, *Error) {
		word, err := choose(text, "true", "false")
		return word == "true", err
	}}
}

func choose[T ~string](text string, choices ...T) (T, *Error) {
	if word := T(strings.ToLower(text)); slices.Contains(choices, word) {
		return word, nil
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return "", problem("use one of: "+strings.Join(words, ", "), "%s is not a possible value", quote(text))
}

func (s settingField[T]) shape() shape { return s.form }
func (s settingField[T]) reset()       { *s.setting = Setting[T]{Value: s.fallback} }

func (s settingField[T]) set(text string, from source) *Error {
	value, err := s.parse(strings.TrimSpace(text))
	*s.setting = Setting[T]{value, from.origin}
	return err
}

func (s settingField[T]) merge(later field) {
	if setting := *later.(settingField[T]).setting; setting.Origin != (Origin{}) {
		*s.setting = setting
	}
}

func (s settingField[T]) entries() []Entry {
	if s.setting.Origin == (Origin{}) {
		return []Entry{{Value: fmt.Sprint(s.fallback), Origin: "default"}}
	}
	return []Entry{{Value: fmt.Sprint(s.setting.Value), Origin: s.setting.Origin.String()}}
}
