package inbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sandboxd/internal/localapi"
)

func TestAFullInboxRefusesMessagesButTakesEndings(t *testing.T) {
	for text, room := range map[string]int{"x": maxUnread, strings.Repeat("x", MaxText): MaxBytes / MaxText} {
		var s Store
		path := filepath.Join(t.TempDir(), "inbox.json")
		var b box
		for range room - 1 {
			b.add(Said, Message{Text: text})
		}
		if err := s.change(path, func(stored *box) (bool, error) { stored.Unread = b.Unread; return true, nil }); err != nil {
			t.Fatal(err)
		}
		put := func(key int) error {
			_, err := s.Put(path, "a", strconv.Itoa(key), Message{Text: text}, nil)
			return err
		}
		if last, over, repeat := put(1), put(2), put(1); last != nil || localapi.CodeOf(over) != localapi.OverLimit || repeat != nil {
			t.Fatalf("the last that fits: %v; the next: %v; a repeat: %v", last, over, repeat)
		}
		if err := s.Tell(path, Message{FromID: "child"}); err != nil {
			t.Fatal(err)
		}
		if err := s.Acknowledge(path, []string{b.Unread[0].ID}); err != nil || put(2) != nil {
			t.Fatalf("no room was made: %v", err)
		}
		if unread, _ := Unread(path); len(unread) != room+1 {
			t.Errorf("%d are unread, want %d", len(unread), room+1)
		}
	}
}

func TestAFileThatIsNotUnderstoodIsLeftAlone(t *testing.T) {
	for text, says := range map[string]string{`{"v":2}`: "later sandboxd", `{"v":1,"unr`: "cannot be read"} {
		path := filepath.Join(t.TempDir(), "inbox.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := new(Store).Put(path, "a", "k", Message{Text: "x"}, nil)
		if now, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), says) || string(now) != text {
			t.Errorf("%s became %s: %v", text, now, err)
		}
	}
}
