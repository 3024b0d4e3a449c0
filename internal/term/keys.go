package term

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"sandboxd/internal/hint"
)

// Modifiers, as xterm numbers them.
const (
	shift = 1 << iota
	alt
	ctrl
)

// namedKeys gives each key its spellings, and what xterm sends for it.
var namedKeys = [...]struct{ names, sends string }{
	{"Enter Return CR", "\r"}, {"Tab", "\t"}, {"BTab BackTab", "\x1b[Z"}, {"Escape Esc", "\x1b"},
	{"Space", " "}, {"Backspace BSpace BS", "\x7f"},
	{"Up ArrowUp", "\x1b[A"}, {"Down ArrowDown", "\x1b[B"}, {"Right ArrowRight", "\x1b[C"}, {"Left ArrowLeft", "\x1b[D"},
	{"Home", "\x1b[H"}, {"End", "\x1b[F"}, {"Insert Ins IC", "\x1b[2~"}, {"Delete Del DC", "\x1b[3~"},
	{"PageUp PgUp PPage", "\x1b[5~"}, {"PageDown PgDn NPage", "\x1b[6~"},
	{"F1", "\x1bOP"}, {"F2", "\x1bOQ"}, {"F3", "\x1bOR"}, {"F4", "\x1bOS"},
	{"F5", "\x1b[15~"}, {"F6", "\x1b[17~"}, {"F7", "\x1b[18~"}, {"F8", "\x1b[19~"},
	{"F9", "\x1b[20~"}, {"F10", "\x1b[21~"}, {"F11", "\x1b[23~"}, {"F12", "\x1b[24~"},
}

// splitModifiers takes prefixes such as "C-", "ctrl+" and "^" off a name.
func splitModifiers(name string) (modifiers int, key string) {
	if len(name) == 2 && name[0] == '^' {
		return ctrl, name[1:]
	}
	for {
		i := strings.IndexAny(name, "-+")
		if i <= 0 || i == len(name)-1 {
			return modifiers, name
		}
		switch strings.ToLower(name[:i]) {
		case "c", "ctrl", "control":
			modifiers |= ctrl
		case "m", "alt", "meta", "option":
			modifiers |= alt
		case "s", "shift":
			modifiers |= shift
		default:
			return modifiers, name
		}
		name = name[i+1:]
	}
}

// encodeKey returns what a terminal sends for a key. cursorKeys is the
// program's choice of the application form of the arrows.
func encodeKey(name string, cursorKeys bool) (string, error) {
	modifiers, key := splitModifiers(name)
	sends, err := lookUpKey(key)
	if err != nil {
		return "", err
	}
	if last := len(sends) - 1; sends[0] == esc && last > 0 {
		switch {
		case modifiers != 0 && sends[last] == '~':
			return fmt.Sprintf("%s;%d~", sends[:last], modifiers+1), nil
		case modifiers != 0:
			return fmt.Sprintf("\x1b[1;%d%c", modifiers+1, sends[last]), nil
		case cursorKeys && strings.IndexByte("ABCDHF", sends[last]) >= 0:
			return "\x1bO" + sends[last:], nil
		}
		return sends, nil
	}
	r, _ := utf8.DecodeRuneInString(sends)
	switch held, upper := modifiers&^alt, unicode.ToUpper(r); {
	case held == 0:
	case held == shift && r == '\t':
		sends = "\x1b[Z"
	case held == shift && unicode.IsLetter(r):
		sends = string(upper)
	case held == ctrl && (r == ' ' || r < utf8.RuneSelf && upper >= '@' && upper <= '_'):
		sends = string(upper & 0x1f)
	case held == ctrl && r == '?':
		sends = "\x7f"
	default: // it has no older form
		return fmt.Sprintf("\x1b[%d;%du", r, modifiers+1), nil
	}
	if modifiers&alt != 0 {
		sends = "\x1b" + sends
	}
	return sends, nil
}

func lookUpKey(key string) (string, error) {
	if utf8.RuneCountInString(key) == 1 && utf8.ValidString(key) {
		return key, nil
	}
	const longest = 32
	bare := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(key[:min(len(key), longest)]))
	nearest, least := "", longest+1
	for _, k := range namedKeys {
		for name := range strings.FieldsSeq(k.names) {
			distance := levenshtein.ComputeDistance(bare, strings.ToLower(name))
			if distance == 0 {
				return k.sends, nil
			}
			if distance < least {
				nearest, least = name, distance
			}
		}
	}
	return "", hint.Wrap(fmt.Errorf("%.40q is not a key", key),
		"the nearest is %s; a key is one character or a name such as Enter, Up or C-c, and `sandboxd agent prompt` sends text", nearest)
}
