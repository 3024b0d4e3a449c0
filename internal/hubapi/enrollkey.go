package hubapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"
	"time"
	"unicode"
)

// KeyLifetime is how long an enrolment key can be used.
const KeyLifetime = 10 * time.Minute

// SecretSize is the length of an enrolment key's secret.
const SecretSize = 24

// A key is keyPrefix and then, in base32: the secret; the pin and the workspace,
// each after a byte that gives its length; the URL; a checksum of all those.
// Base32 has no letter case to lose, and a double click selects all of it.
const (
	keyFamily    = "sbxd"
	keyPrefix    = keyFamily + "1_"
	checksumSize = 5
	maxKeyText   = 4096
)

// EnrollmentKey lets one machine join one workspace.
type EnrollmentKey struct {
	Hub       Address
	Workspace string // to show to the user: the hub goes by the secret alone
	Secret    []byte
}

func keyEncoding() *base32.Encoding { return base32.StdEncoding.WithPadding(base32.NoPadding) }

func checksum(body []byte) []byte {
	sum := sha256.Sum256(body)
	return sum[:checksumSize]
}

// Encode returns the key as people paste it. It is a secret.
func (k EnrollmentKey) Encode() string {
	body := slices.Concat(k.Secret, []byte{byte(len(k.Hub.Pin))}, k.Hub.Pin,
		[]byte{byte(len(k.Workspace))}, []byte(k.Workspace), []byte(k.Hub.URL))
	return keyPrefix + strings.ToLower(keyEncoding().EncodeToString(append(body, checksum(body)...)))
}

// ParseEnrollmentKey reads a key, whatever spaces, line breaks, quotes or
// letter case it gained on its way. No error repeats any of it.
func ParseEnrollmentKey(text string) (EnrollmentKey, error) {
	const advice = "copy all that 'sandboxd hub enroll-key' printed"
	mistyped := Errorf(CodeKeyMistyped, advice, "the enrolment key is mistyped or cut short")
	if len(text) > maxKeyText {
		return EnrollmentKey{}, mistyped
	}
	text = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Quotation_Mark) || r == '`' {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	encoded, ok := strings.CutPrefix(text, keyPrefix)
	switch {
	case text == "":
		return EnrollmentKey{}, Errorf(CodeKeyMistyped, advice, "the enrolment key is empty")
	case !ok && isLaterKey(text):
		return EnrollmentKey{}, Errorf(CodeVersion, "upgrade sandboxd on this machine, or check the key's first letters",
			"the enrolment key is of another version of sandboxd")
	case !ok:
		return EnrollmentKey{}, Errorf(CodeKeyMistyped, advice,
			"the enrolment key is mistyped, or is no key: one starts with %s", keyPrefix)
	}
	raw, err := keyEncoding().DecodeString(strings.ToUpper(encoded))
	end := len(raw) - checksumSize
	if err != nil || end < SecretSize || !bytes.Equal(raw[end:], checksum(raw[:end])) {
		return EnrollmentKey{}, mistyped
	}
	pin, rest := cutField(raw[SecretSize:end])
	workspace, url := cutField(rest)
	key := EnrollmentKey{Hub: Address{Pin: pin}, Secret: raw[:SecretSize:SecretSize]}
	if key.Workspace, err = CanonicalName("workspace", string(workspace)); err != nil {
		return EnrollmentKey{}, mistyped
	}
	if key.Hub.URL, err = CanonicalURL(string(url)); err != nil {
		return EnrollmentKey{}, err
	}
	// Base32 ignores spare bits, so a slip in the last letter can pass the checksum.
	if key.Encode() != text {
		return EnrollmentKey{}, mistyped
	}
	return key, nil
}

func isLaterKey(text string) bool {
	rest, ok := strings.CutPrefix(text, keyFamily)
	return ok && len(rest) > 1 && '2' <= rest[0] && rest[0] <= '9' && rest[1] == '_'
}

// cutField splits off a field that starts with its length.
func cutField(data []byte) (field, rest []byte) {
	if len(data) == 0 || int(data[0]) >= len(data) {
		return nil, nil
	}
	end := 1 + int(data[0])
	return append([]byte(nil), data[1:end]...), data[end:]
}
