package localapi

import (
	"encoding/json"
	"time"
	"unicode/utf8"
)

// Words are arguments or variables. Each is a JSON string or, if it is not
// UTF-8, which a string would spoil, {"base64":"…"}.
type Words []string

type rawWord struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (w Words) MarshalJSON() ([]byte, error) {
	list := make([]json.RawMessage, len(w))
	for i, word := range w {
		if list[i], _ = json.Marshal(word); !utf8.ValidString(word) { // both always encode
			list[i], _ = json.Marshal(rawWord{[]byte(word)})
		}
	}
	return json.Marshal(list)
}

// UnmarshalJSON implements json.Unmarshaler.
func (w *Words) UnmarshalJSON(data []byte) error {
	var list []json.RawMessage
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*w = make(Words, len(list))
	for i, item := range list {
		var raw rawWord
		if json.Unmarshal(item, &raw) == nil && raw.Base64 != nil {
			(*w)[i] = string(raw.Base64)
		} else if err := json.Unmarshal(item, &(*w)[i]); err != nil {
			return err
		}
	}
	return nil
}

// Duration is written with its unit, as "90s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return Errorf(Invalid, "%.40q is not a length of time, such as 90s or 5m", text)
	}
	*d = Duration(parsed)
	return nil
}
