package hubapi

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"
)

func TestAHubCannotRespellAMachineToGetRoundItsPin(t *testing.T) {
	id, key := NewMachineID(), make(ed25519.PublicKey, ed25519.PublicKeySize)
	for i, m := range []Machine{
		{ID: id, Name: "builder", Key: key}, // the only good one
		{ID: id, Name: "Builder", Key: key},
		{ID: id, Name: "builder ", Key: key},
		{ID: id, Name: "bu\u0456lder", Key: key},
		{ID: id, Name: strings.Repeat("b", 1<<10), Key: key},
		{ID: id, Name: NewMachineID(), Key: key},
		{ID: "Builder", Name: "other", Key: key},
		{ID: "builder", Name: "other", Key: key},
		{ID: id, Name: "builder"},
	} {
		if err := (&Snapshot{Machines: []Machine{m}}).check(); (err == nil) != (i == 0) {
			t.Errorf("%.20q with the id %q: %v", m.Name, m.ID, err)
		}
	}
}

func TestTheUplinkTimeoutIsATimeInRange(t *testing.T) {
	const bad = -1
	for text, want := range map[string]time.Duration{"": 0, "10S": 10 * time.Second, "10": bad, "0s": bad, "-5s": bad, "2h": bad} {
		t.Setenv(timeoutVariable, " "+text+"\r")
		if got, err := UplinkTimeout(); (err != nil) != (want == bad) || err == nil && got != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestAnAddressGivenAsAHostNameIsCalledOne(t *testing.T) {
	if _, err := CanonicalHost("10.0.0.1"); err == nil || !strings.Contains(err.Error(), "is an address") {
		t.Error(err)
	}
}
