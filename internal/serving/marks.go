package serving

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Marks sum up a widest policy, so that it can later be told whether an agent
// that was started under it still lies within the one that is in force.
type Marks struct {
	Offers []string `json:"offers,omitempty"` // a digest of each flag that can only offer more
	Rest   string   `json:"rest,omitempty"`   // one of all else
}

// Marks returns p's.
func (p Policy) Marks() (m Marks) {
	digest := func(parts ...string) string {
		sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
		return hex.EncodeToString(sum[:12])
	}
	for _, flag := range p.Flags {
		switch name, _, _ := strings.Cut(flag, "="); name {
		case "--allow", "--allow-private", "--allow-virtual", "--preset", "--secret", "--api-key", "--env", "--host-port", "--grant":
			m.Offers = append(m.Offers, digest(flag))
		case "--ro", "--rw", "--socket":
			m.Offers = append(m.Offers, digest(flag, p.Dir))
		default:
			m.Rest = digest(m.Rest, flag)
		}
	}
	for _, f := range p.Files {
		m.Rest = digest(m.Rest, f.Dir, f.Text)
	}
	return m
}

// Within reports whether now is the policy that m sums up, or that with more offers.
func (m Marks) Within(now Marks) bool {
	return m.Rest == now.Rest && !slices.ContainsFunc(m.Offers, func(offer string) bool { return !slices.Contains(now.Offers, offer) })
}
