package serving

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
)

func TestAListedMachineIsServedOnlyUnderItsPinnedKey(t *testing.T) {
	at := Place{Machine: "gpu", Root: "/work"}
	laptop := Caller{ID: "m_1", Name: "laptop", Key: []byte("key")}
	var s Settings
	if _, err := s.Decide(at, SSH, laptop); !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("the zero settings gave %v", err)
	}
	s.Turn([]Kind{SSH}, nil)
	s.List(Listed{ID: laptop.ID, Name: laptop.Name, Key: laptop.Key, Unsandboxed: true})
	for name, c := range map[string]struct {
		caller      Caller
		kind        Kind
		refusal     string
		unsandboxed bool
	}{
		"its owner":         {caller: laptop, kind: SSH, unsandboxed: true},
		"renamed":           {caller: Caller{ID: "m_1", Name: "other", Key: laptop.Key}, kind: SSH, unsandboxed: true},
		"its agent":         {caller: Caller{ID: "m_1", Key: laptop.Key, Agent: true}, kind: SSH},
		"a kind that's off": {caller: laptop, kind: Files, refusal: "does not serve files"},
		"a new key":         {caller: Caller{ID: "m_1", Name: "laptop", Key: []byte("new")}, kind: SSH, refusal: "the key of laptop"},
		"a namesake":        {caller: Caller{ID: "m_2", Name: "laptop", Key: []byte("new")}, kind: SSH, refusal: "laptop is not one"},
	} {
		terms, err := s.Decide(at, c.kind, c.caller)
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) || terms.Unsandboxed != c.unsandboxed {
			t.Errorf("%s: got %+v, %v", name, terms, err)
		}
	}
}
