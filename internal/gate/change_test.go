package gate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sandboxd/policy"
)

func (w *world) change(rules ...string) int { return w.SetPolicy(compile(w.t, rules)) }

// beginDial dials in the background.
func (w *world) beginDial(host string, port uint16) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := w.Dial(context.Background(), host, port) // the gate's Close ends it
		done <- err
	}()
	return done
}

func (w *world) awaitWaiting(count int) []Question {
	w.t.Helper()
	for deadline := time.Now().Add(patient); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		w.questions.mu.Lock()
		waiting := w.questions.waiting
		w.questions.mu.Unlock()
		if waiting == count {
			list, _ := w.Questions()
			return list
		}
	}
	w.t.Fatalf("%d connections never waited", count)
	return nil
}

func askingWorld(t *testing.T, rules ...string) *world {
	w := newWorld(t, rules...)
	w.mode, w.questions.patience = policy.ModeAsk, time.Hour
	return w
}

func wantDenied(t *testing.T, err error, reason policy.Reason) {
	t.Helper()
	if d, ok := errors.AsType[denied](err); !ok || d.Reason != reason {
		t.Fatalf("got %v; want a denial for %s", err, reason)
	}
}

func TestDialInFlightMovesOffAnAddressThatIsNowDenied(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.zone["a.test."] = public4 + " " + public4b
	dialling, proceed := make(chan struct{}), make(chan struct{})
	w.special[public4] = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		close(dialling) // a second attempt would panic
		return dead(ctx, addr)
	}
	w.special[public4b] = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		<-proceed
		return dialTCP(ctx, addrOf(w.server))
	}
	done := w.beginDial("a.test", 443)
	<-dialling
	w.change("allow a.test", "deny "+public4)
	close(proceed)
	must(t, <-done)
}

func TestNoConnectionOutlivesAChangeThatRacesWithItsDial(t *testing.T) {
	w := newWorld(t)
	for i := range 50 {
		w.change("allow a.test")
		var dials sync.WaitGroup
		for range 4 {
			dials.Go(func() {
				if err := <-w.beginDial("a.test", 443); err != nil && !errors.Is(err, fs.ErrPermission) {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Duration(i) * 10 * time.Microsecond)
		w.change()
		dials.Wait()
		if open := len(w.openConns()); open > 0 {
			t.Fatalf("%d connections are open", open)
		}
	}
}

func TestBurstIsOneQuestionAndOnceCoversOnlyThatBurst(t *testing.T) {
	w := askingWorld(t)
	var burst []<-chan error
	for i := range 20 {
		burst = append(burst, w.beginDial("A.test", []uint16{80, 443}[i%2]))
	}
	w.awaitWaiting(20)
	ssh := w.beginDial("a.test", 22)
	list := w.awaitWaiting(21)
	if len(list) != 2 || list[0].Rule != "a.test" || list[1].Rule != "a.test:22" || len(w.asked) > 0 {
		t.Fatalf("questions %v, look-ups %v", list, w.asked)
	}
	w.Answer(list[0].ID, true)
	for _, done := range burst {
		must(t, <-done)
	}
	if cut := w.change("allow b.test"); cut != 0 {
		t.Errorf("an unrelated change cut %d", cut)
	}
	late := w.beginDial("a.test", 443)
	w.awaitWaiting(2)
	if cut := w.change("deny a.test"); cut != len(burst) {
		t.Errorf("a deny rule cut %d", cut)
	}
	wantDenied(t, <-ssh, policy.ReasonDenied)
	wantDenied(t, <-late, policy.ReasonDenied)
	if list, _ := w.Questions(); len(list) > 0 {
		t.Errorf("still open: %v", list)
	}
}

func TestQuestionsAreBounded(t *testing.T) {
	w := askingWorld(t, "allow known.test")
	for i := range maxQuestions {
		w.beginDial(fmt.Sprintf("h%d.test", i), 443)
	}
	w.awaitWaiting(maxQuestions)
	wantDenied(t, <-w.beginDial("more.test", 443), ReasonQuestionLimit)
	for range maxWaiting - maxQuestions {
		w.beginDial("h0.test", 443)
	}
	w.awaitWaiting(maxWaiting)
	wantDenied(t, <-w.beginDial("h0.test", 443), ReasonQuestionLimit)
	must(t, <-w.beginDial("known.test", 443))
}

func TestLearntRulesCoverWhatWasUsedAndNoMore(t *testing.T) {
	w := newWorld(t, "allow *.wide.test", "allow-private db.test:5432", "allow unused.test", "deny bad.test")
	w.mode = policy.ModeLearn
	w.zone["db.test."], w.zone["private.test."], w.zone["missing.test."] = "10.0.0.1", "10.0.0.2", ""
	for _, text := range strings.Fields("a.test:443 a.test:80 a.test:443 b.test:443 b.test:8000 b.test:8001 x.wide.test:443 db.test:5432 " + public4 + ":22") {
		target, err := policy.ParseTarget(text)
		must(t, err)
		must(t, <-w.beginDial(target.Host(), target.Port()))
	}
	for _, host := range []string{"bad.test", "private.test", "missing.test", "10.0.0.2", "169.254.169.254", "x.internal", "localhost"} {
		if <-w.beginDial(host, 443) == nil {
			t.Errorf("%s was reached", host)
		}
	}
	rules, _ := w.Learnt()
	var got []string
	for _, r := range rules {
		got = append(got, r.Flag())
	}
	want := []string{"--allow " + public4 + ":22", "--allow a.test", "--allow b.test:443", "--allow b.test:8000-8001",
		"--allow-private db.test:5432", "--allow x.wide.test:443"}
	if !slices.Equal(got, want) {
		t.Errorf("learnt %q, want %q", got, want)
	}
}

func TestMendQuotesWhatOthersChose(t *testing.T) {
	got := Mend("--allow-private -x.test", "/it's; here")
	if want := `sandboxd policy allow --private --project '/it'\''s; here' -- -x.test`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
