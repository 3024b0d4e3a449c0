package hubapi

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
)

// headerProof carries a Proof, as JSON in base64.
const headerProof = "Sandboxd-Proof"

// ChallengeRequest asks for something to sign.
type ChallengeRequest struct {
	Machine string `json:"machine"`
}

// Challenge is good for one uplink of one machine, for a short time.
type Challenge struct {
	Nonce []byte `json:"nonce"`
}

// Proof authenticates an uplink. It owes nothing to the TLS session, which a
// proxy may end. It signs the URL that the machine dialled, so a hub that passes
// on another hub's challenge gets a proof which that one refuses.
type Proof struct {
	Machine   string `json:"machine"`
	HubURL    string `json:"hub_url"`
	Nonce     []byte `json:"nonce"`
	Release   string `json:"version"`
	Signature []byte `json:"signature"`
}

// signed joins a purpose and fields so that no two lists give the same bytes.
func signed(fields ...string) []byte {
	var out []byte
	for _, field := range fields {
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(field))), field...)
	}
	return out
}

func verify(key ed25519.PublicKey, message, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
}

func (p Proof) message() []byte {
	return signed("sandboxd uplink 1", p.Machine, p.HubURL, string(p.Nonce), p.Release)
}

// SignedBy reports whether the holder of key made the proof.
func (p Proof) SignedBy(key ed25519.PublicKey) bool { return verify(key, p.message(), p.Signature) }

// Header signs the proof and returns the headers of an uplink's request.
func (p Proof) Header(key ed25519.PrivateKey) (http.Header, error) {
	p.Signature = ed25519.Sign(key, p.message())
	data, err := json.Marshal(p)
	header := versionHeader()
	header.Set(headerProof, base64.RawURLEncoding.EncodeToString(data))
	return header, err
}

// ReadProof finds the proof in a request's headers. It checks nothing.
func ReadProof(header http.Header) (proof Proof, err error) {
	data, err := base64.RawURLEncoding.DecodeString(header.Get(headerProof))
	if err != nil || json.Unmarshal(data, &proof) != nil {
		return Proof{}, Errorf(CodeUnauthorized, "check that the proxy in front of the hub passes on "+headerProof,
			"the request has no proof of a machine's key")
	}
	return proof, nil
}
