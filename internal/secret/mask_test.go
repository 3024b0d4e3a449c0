package secret

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func maskFor(value string) (*Mask, string) {
	s := &secret{value: value, standIn: standIn(value)}
	return newMask([]*secret{s}), s.standIn
}

func TestStandInHasTheValuesShape(t *testing.T) {
	for value, shape := range map[string]string{
		"ghp_" + strings.Repeat("aB3", 12):        `^ghp_[a-zA-Z0-9]{36}$`,
		"123e4567-e89b-12d3-a456-426614174000":    `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`,
		"sk-ant-api03-" + strings.Repeat("x", 95): `^sk-ant-api03-\w{75}` + claudeTail + `$`,
		"!!!!????!!!!":      `^\d{12}$`,
		"p@ss!w0rd#Of$mine": `^\w{17}$`,
	} {
		first := standIn(value)
		if !regexp.MustCompile(shape).MatchString(first) || first == value || first == standIn(value) {
			t.Errorf("%s stands in for %s", first, value)
		}
	}
}

func TestStreamMasksTheSameHoweverItIsDivided(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := "Zq" + rapid.StringMatching(`[a-y0-9/+_-]{14,90}`).Draw(t, "value") + "Q"
		mask, stand := maskFor(value)
		piece := rapid.OneOf(rapid.Just(value), rapid.Just(value[:len(value)/2]), rapid.StringMatching(`[ .Z]{0,120}`))
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		want := strings.ReplaceAll(text, value, stand)

		stream, got := mask.Stream(), ""
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
			got, rest = got+string(stream.Feed([]byte(rest[:n]))), rest[n:]
		}
		got += string(stream.End())
		read, err := io.ReadAll(iotest.OneByteReader(mask.Reader(iotest.DataErrReader(strings.NewReader(text)))))
		if got != want || string(read) != want || mask.Text(text) != want || err != nil {
			t.Fatalf("got %q and %q, %v; want %q", got, read, err, want)
		}
	})
}

func TestEncodedEchoesAreMasked(t *testing.T) {
	const value = "Rv7Qm2/pK9+Lw4TbN8cY&3HfJ6sGu5Ae"
	mask, _ := maskFor(value)
	echoes := []string{`Rv7Qm2\/pK9+Lw4TbN8cY\u00263HfJ6sGu5Ae`, "Rv7Qm2%2FpK9%2BLw4TbN8cY%263HfJ6sGu5Ae", fmt.Sprintf("%X", value)}
	for _, before := range []string{"", "a", "ab"} {
		echoes = append(echoes, base64.StdEncoding.EncodeToString([]byte(before+value+"tail")))
	}
	for _, echo := range echoes {
		if got := mask.Text(echo); len(got) != len(echo) || strings.Contains(got, echo[24:34]) {
			t.Errorf("%s became %s", echo, got)
		}
	}
}

func TestCutStreamDropsWhatItHeldBack(t *testing.T) {
	const value = "ghp_Rv7Qm2ZpK9xLw4TbN8cY"
	mask, _ := maskFor(value)
	got, err := io.ReadAll(mask.Reader(io.MultiReader(bytes.NewReader([]byte("key "+value[:20])), iotest.ErrReader(io.ErrUnexpectedEOF))))
	if string(got) != "key ghp_" || err == nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStandInKeepsNoCharacterButAPublicPrefix(t *testing.T) {
	for _, value := range []string{"Rv7Qm2ZpK9xLw4TbN8cYd3HfJ6sGu5Ae", "sk-Rv7Qm2Z"} {
		varies := make([]bool, len(value))
		for range 20 {
			for i, b := range []byte(standIn(value)) {
				varies[i] = varies[i] || b != value[i] || b == '-'
			}
		}
		if at := slices.Index(varies, false); at >= 0 {
			t.Errorf("every stand-in for %s has its character %d", value, at)
		}
	}
}

func TestOnlyFramesLetAShortStartThrough(t *testing.T) {
	const value = "Rv7Qm2ZpK9xLw4Tb"
	mask := newMask([]*secret{{value: value, standIn: "0123456789abcdef"}})
	for want, reader := range map[string]func(io.Reader) io.Reader{"0123456789abcdef": mask.Reader, "Rv73456789abcdef": mask.FrameReader} {
		if got, err := io.ReadAll(reader(iotest.OneByteReader(strings.NewReader(value)))); string(got) != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
