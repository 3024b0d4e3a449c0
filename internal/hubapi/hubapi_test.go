package hubapi

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

func sampleKey() EnrollmentKey {
	return EnrollmentKey{
		Hub:       Address{URL: "https://hub.example.test:7443", Pin: bytes.Repeat([]byte{7}, 32)},
		Workspace: "research", Secret: bytes.Repeat([]byte{9}, SecretSize),
	}
}

func TestAKeyIsReadHoweverItWasPasted(t *testing.T) {
	text := sampleKey().Encode()
	for _, pasted := range []string{
		text, " " + text + "\r\n", "\ufeff" + text, `"` + text + `"`, "`" + text + "`", "“" + text + "”",
		strings.ToUpper(text), text[:3] + " " + text[3:72] + "\r\n\t" + text[72:100] + "\u00a0" + text[100:],
	} {
		if key, err := ParseEnrollmentKey(pasted); err != nil || !reflect.DeepEqual(key, sampleKey()) {
			t.Errorf("%q: %v", pasted, err)
		}
	}
}

func TestEverySlipInAKeyIsCalledMistyped(t *testing.T) {
	text := sampleKey().Encode()
	for i := range len(text) {
		slips := []string{text[:i], text[:i] + text[i+1:], text[:i+1] + text[i:]}
		for _, c := range "abz0!" {
			slips = append(slips, text[:i]+string(c)+text[i+1:])
		}
		for _, slip := range slips {
			if _, err := ParseEnrollmentKey(slip); slip != text && CodeOf(err) != CodeKeyMistyped {
				t.Errorf("%s: %v", slip, err)
			}
		}
	}
	if _, err := ParseEnrollmentKey("sbxd2_" + text[len(keyPrefix):]); CodeOf(err) != CodeVersion {
		t.Error(err)
	}
}

func TestPlainHTTPIsRefusedOffLoopback(t *testing.T) {
	key := sampleKey()
	key.Hub = Address{URL: "http://hub.example.test"}
	_, parsing := ParseEnrollmentKey(key.Encode())
	_, dialling := key.Hub.route(nil)
	for _, err := range []error{parsing, dialling} {
		if err == nil || !strings.Contains(err.Error(), "loopback only") {
			t.Error(err)
		}
	}
}

func TestURLsHaveOneForm(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://Hub.Example.test.:443/\r\n": "https://hub.example.test",
		"https://[FD00::1]:0443":             "https://[fd00::1]",
		"http://LOCALHOST:8080":              "http://localhost:8080",
		"http://[::1]:443":                   "http://[::1]:443",
		"hub.example.test":                   "",
		"https://0.0.0.0":                    "",
		"https://u:p@hub.example.test":       "",
		"https://hub.example.test:65536":     "",
		"http://127.0.0.1.example.test":      "",
	} {
		if got, err := CanonicalURL(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
}

func FuzzEnrollmentKey(f *testing.F) {
	f.Add(sampleKey().Encode(), []byte(strings.Repeat("s", SecretSize)+"\x00\x01whttps://h"))
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		// The second has a right checksum, which a fuzzer would never find.
		for _, text := range []string{text, keyPrefix + keyEncoding().EncodeToString(append(bytes.Clone(body), checksum(body)...))} {
			key, err := ParseEnrollmentKey(text)
			if err != nil {
				continue
			}
			if again, err := ParseEnrollmentKey(key.Encode()); err != nil || !reflect.DeepEqual(again, key) {
				t.Errorf("%+v came back as %+v, %v", key, again, err)
			}
		}
	})
}

func FuzzCanonicalForms(f *testing.F) {
	f.Add("https://Hub.Example.test:7443/")
	f.Add("Build-1")
	f.Fuzz(func(t *testing.T, text string) {
		for _, canonical := range []func(string) (string, error){CanonicalURL, CanonicalMachineName} {
			once, err := canonical(text)
			if twice, _ := canonical(once); err == nil && twice != once {
				t.Errorf("%q, %q, %q", text, once, twice)
			}
		}
	})
}

func FuzzRequest(f *testing.F) {
	seed, _ := Encode(Request{RegisterService: &Service{Name: "Api", Host: "[::1]", Port: 1}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		req, err := Read[Request](bytes.NewReader(data), MaxRequest)
		if err != nil || req.RegisterService == nil {
			return
		}
		once, err := req.RegisterService.Canonical()
		if twice, _ := once.Canonical(); err == nil && twice != once {
			t.Errorf("%+v, %+v", once, twice)
		}
	})
}
