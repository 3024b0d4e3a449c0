package policy

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Origin says where a rule or setting was written.
type Origin struct {
	Source string // a file's name, or a flag such as "--allow"
	Line   int    // from 1; 0 for a flag or a file as a whole
}

// String returns "file:line" or the flag, safe to print.
func (o Origin) String() string {
	source := printable(o.Source)
	if o.Line == 0 {
		return source
	}
	return source + ":" + strconv.Itoa(o.Line)
}

// Error is bad input: where it is, what is wrong and how to mend it.
type Error struct {
	Origin Origin
	Cause  string
	Fix    string
	err    error
}

func (e *Error) Error() string {
	if e.Origin == (Origin{}) {
		return e.Cause
	}
	return e.Origin.String() + ": " + e.Cause
}

// Hint returns one line that says what to do.
func (e *Error) Hint() string { return e.Fix }

// Unwrap returns the system's error, if a file could not be read.
func (e *Error) Unwrap() error { return e.err }

func problem(fix, format string, args ...any) *Error {
	return &Error{Cause: fmt.Sprintf(format, args...), Fix: fix}
}

func (e *Error) at(origin Origin) *Error {
	e.Origin = origin
	return e
}

// quote makes untrusted text safe and short enough for a message.
func quote(text string) string {
	const most = 100
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

// printable returns text as it is if that is safe, and quoted otherwise.
func printable(text string) string {
	unsafe := func(r rune) bool { return !unicode.IsPrint(r) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unsafe) {
		return strconv.Quote(text)
	}
	return text
}
