package hub

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"sandboxd/internal/hubapi"
)

const inactive = `{"active":false}`

func (h *testHub) verdict(token, audience string) string {
	_, body := h.request("POST", hubapi.PathVerify, string(must(json.Marshal(verifyRequest{token, audience}))), nil)
	return body
}

func TestAnotherLibraryVerifiesTokensByTheJWKS(t *testing.T) {
	h := startHub(t, Config{})
	a := h.join("a")
	h.join("b").offer("api")
	var set struct {
		Keys []struct{ Kty, Crv, Kid, X, D string }
	}
	_, body := h.request("GET", hubapi.PathJWKS, "", nil)
	check(t, json.Unmarshal([]byte(body), &set))
	if key := set.Keys[0]; key.Kty != "OKP" || key.Crv != "Ed25519" || key.D != "" {
		t.Fatal(body)
	}
	got := jwt.MapClaims{}
	token, err := jwt.ParseWithClaims(must(a.Token(t.Context(), "API", "coder")), got,
		func(*jwt.Token) (any, error) {
			return ed25519.PublicKey(must(base64.RawURLEncoding.DecodeString(set.Keys[0].X))), nil
		},
		jwt.WithValidMethods([]string{"EdDSA"}), jwt.WithAudience("api"), jwt.WithIssuer(h.self.Address.URL), jwt.WithTimeFunc(h.now))
	check(t, err)
	if token.Header["kid"] != set.Keys[0].Kid || got["exp"].(float64)-got["iat"].(float64) != 60 ||
		got["agent"] != "coder" || got["machine"] != "a" || got["machine_id"] != a.id || got["workspace"] != "default" || got["service"] != "api" {
		t.Fatal(token.Header, got)
	}
}

func TestVerifyAcceptsOnlyACurrentTokenForThatAudience(t *testing.T) {
	h, ctx := startHub(t, Config{}), t.Context()
	a, b, foreign := h.join("a"), h.join("b"), connect(t, h.enroll("other", "a"))
	a.offer("api")
	foreign.offer("api")
	good, foreigners, deleted := must(a.Token(ctx, "api", "coder")), must(foreign.Token(ctx, "api", "")), must(b.Token(ctx, "api", ""))
	check(t, a.DeleteMachine(ctx, "b"))
	same := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(good, same)
	check(t, err)
	for name, c := range map[string][2]string{
		"wrong audience":    {good, "web"},
		"no audience":       {good, ""},
		"another workspace": {foreigners, "api"},
		"deleted machine":   {deleted, "api"},
		"garbage":           {"a.b.c", "api"},
		"another key":       {must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, same).SignedString(a.dialer.Key)), "api"},
		"no signature":      {must(jwt.NewWithClaims(jwt.SigningMethodNone, same).SignedString(jwt.UnsafeAllowNoneSignatureType)), "api"},
	} {
		if got := h.verdict(c[0], c[1]); got != inactive {
			t.Errorf("%s: %s", name, got)
		}
	}
	h.advance(59 * time.Second)
	for _, c := range [][2]string{{good + "\n", "api"}, {good, "default/api"}, {foreigners, "other/api"}} {
		if got := h.verdict(c[0], c[1]); !strings.Contains(got, `"active":true`) || !strings.Contains(got, `"machine":"a"`) {
			t.Errorf("%s: %s", c[1], got)
		}
	}
	if h.advance(time.Second); h.verdict(good, "api") != inactive {
		t.Error("an expired token is active")
	}
}
