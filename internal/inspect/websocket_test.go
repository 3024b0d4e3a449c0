package inspect

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"testing"

	"sandboxd/internal/secret"
	"sandboxd/policy"
)

// Masking again parses the frames, and must find nothing more to change.
func FuzzMaskedFramesAreWellFormed(f *testing.F) {
	const value = "Rv7Qm2ZpK9xLw4Tb"
	vault, err := secret.Open(f.Context(), secret.Host{Environ: []string{"T=" + value}}, []policy.Secret{
		{Name: "T", Sites: []policy.Site{{Hosts: policy.Hosts{Name: "example.com"}}}}}, nil)
	if err != nil {
		f.Fatal(err)
	}
	target, _ := policy.NewTarget("example.com", 443)
	use, err := vault.At(target, true).Swap(&http.Request{URL: new(url.URL)})
	if err != nil {
		f.Fatal(err)
	}
	pass := func(frames []byte) ([]byte, error) {
		return io.ReadAll(newMaskedSocket(struct {
			io.Reader
			io.WriteCloser
		}{Reader: bytes.NewReader(frames)}, use.Mask))
	}
	f.Add([]byte("\x81\x10" + value))
	f.Add([]byte("\x01\x08" + value[:8] + "\x89\x10" + value + "\x80\x08" + value[8:]))
	f.Add([]byte("\x01\x08" + value[:8] + "\x80\x00"))
	f.Add([]byte("\xc1\x7f\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		out, err := pass(frames)
		if err != nil {
			return
		}
		if again, err := pass(out); err != nil || bytes.Contains(again, []byte(value)) {
			t.Errorf("%q became %q, and then %q, %v", frames, out, again, err)
		}
	})
}
