package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Mask puts stand-ins in place of values, in each spelling that an echo is
// likely to have. The two are always equally long. A nil Mask changes nothing.
//
// It looks at one run of four bytes in every stride, which is short enough that
// every spelling holds one, and searches only around those that some spelling has.
type Mask struct {
	forms   []form // longest first
	runs    *[1 << 16 / 64]uint64
	stride  int
	longest int
}

type form struct {
	value, standIn []byte
	common         int // how many bytes the two start with
}

const runSize = 4

func runHash(data []byte) uint32 { return binary.LittleEndian.Uint32(data) * 0x9e3779b1 >> 16 }

func newMask(secrets []*secret) *Mask {
	if len(secrets) == 0 {
		return nil
	}
	m := &Mask{runs: new([1 << 16 / 64]uint64), stride: maxValue}
	for _, s := range secrets {
		standIns := spellings(s.standIn)
		for i, value := range spellings(s.value) {
			m.add(value, standIns[i])
		}
	}
	m.stride = len(m.forms[len(m.forms)-1].value) - runSize + 1
	for _, f := range m.forms {
		m.index(f.value)
	}
	return m
}

func (m *Mask) index(value []byte) {
	for i := range m.stride {
		h := runHash(value[i:])
		m.runs[h/64] |= 1 << (h % 64)
	}
}

func (m *Mask) add(value, standIn string) {
	if slices.ContainsFunc(m.forms, func(f form) bool { return string(f.value) == value }) {
		return
	}
	f := form{value: []byte(value), standIn: []byte((standIn + strings.Repeat("0", len(value)))[:len(value)])}
	for f.common < len(value) && f.value[f.common] == f.standIn[f.common] {
		f.common++
	}
	m.forms = append(m.forms, f)
	slices.SortStableFunc(m.forms, func(a, b form) int { return len(b.value) - len(a.value) })
	m.longest = len(m.forms[0].value)
}

// with adds a text that holds one of m's spellings, so that it is swapped back whole.
func (m *Mask) with(value, standIn string) *Mask {
	more := *m
	more.forms, more.runs = slices.Clone(m.forms), new(*m.runs)
	// A Stream masks the spelling as soon as it has that, perhaps before the rest comes.
	for _, text := range []string{value, m.Text(value)} {
		more.add(text, standIn)
		more.index([]byte(text))
	}
	return &more
}

func spellings(text string) []string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	inJSON, inHex := string(quoted[1:len(quoted)-1]), hex.EncodeToString([]byte(text))
	all := []string{
		text, inJSON, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text), strings.ReplaceAll(inJSON, "/", `\/`),
		url.QueryEscape(text), url.PathEscape(text), html.EscapeString(text), inHex, strings.ToUpper(inHex),
	}
	// In base64 the spelling depends on how many bytes come before, and the
	// characters at each end also on the neighbours.
	for before := range 3 {
		padded := append(make([]byte, before), text...)
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			all = append(all, encoding.EncodeToString(padded)[(before*8+5)/6:len(padded)*8/6])
		}
	}
	return all
}

// Reach is the length of the longest text that m replaces.
func (m *Mask) Reach() int { return m.longest }

// Bytes masks data in place.
func (m *Mask) Bytes(data []byte) {
	if m == nil {
		return
	}
	searched := 0 // no spelling starts before here
	for i := 0; i+runSize <= len(data); i += m.stride {
		if h := runHash(data[i:]); m.runs[h/64]&(1<<(h%64)) == 0 || i < searched {
			continue
		}
		around := data[max(searched, i-m.longest):min(len(data), i+2*m.longest)]
		searched = i + m.longest
		for _, f := range m.forms {
			for rest := around; ; {
				at := bytes.Index(rest, f.value)
				if at < 0 {
					break
				}
				rest = rest[at+copy(rest[at:], f.standIn):]
			}
		}
	}
}

// Text returns text masked.
func (m *Mask) Text(text string) string {
	if m == nil || len(text) < m.stride {
		return text
	}
	data := []byte(text)
	if m.Bytes(data); string(data) == text {
		return text
	}
	return string(data)
}

// Header masks a header's values, and drops a field whose name holds a value in any case.
func (m *Mask) Header(header http.Header) {
	if m == nil {
		return
	}
	for name, values := range header {
		for i, value := range values {
			values[i] = m.Text(value)
		}
		if len(name) >= m.stride && slices.ContainsFunc(m.forms, func(f form) bool {
			return strings.Contains(strings.ToLower(name), strings.ToLower(string(f.value)))
		}) {
			delete(header, name)
		}
	}
}
