package gate

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// slowResolver takes a second for each look-up, and fails while *broken is set.
func slowResolver(t *testing.T) (r *resolver, lookups *atomic.Int64, broken *atomic.Bool) {
	lookups, broken = new(atomic.Int64), new(atomic.Bool)
	r = newResolver(t.Context(), func(context.Context, string, string) ([]netip.Addr, error) {
		lookups.Add(1)
		if time.Sleep(time.Second); broken.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return []netip.Addr{netip.MustParseAddr(public4)}, nil
	})
	t.Cleanup(r.running.Wait)
	return r, lookups, broken
}

func TestABurstSharesOneLookUpWhoseAnswerSoonExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lookups, _ := slowResolver(t)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := r.resolve(impatient, "a.test"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		for i, want := range []int64{1, 1, 2} {
			time.Sleep(time.Duration(i) * answerLife / 2)
			var wg sync.WaitGroup
			for range 100 {
				wg.Go(func() {
					if _, err := r.resolve(t.Context(), "a.test"); err != nil {
						t.Error(err)
					}
				})
			}
			if wg.Wait(); lookups.Load() != want {
				t.Errorf("%d look-ups after burst %d, want %d", lookups.Load(), i, want)
			}
		}
	})
}

func TestAFailedLookUpIsNotRememberedOrTakenForARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _, broken := slowResolver(t)
		broken.Store(true)
		if _, err := r.resolve(t.Context(), "a.test"); err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("got %v", err)
		}
		broken.Store(false)
		_, err := r.resolve(t.Context(), "a.test")
		must(t, err)
	})
}

func TestLookUpsAndAnswersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lookups, _ := slowResolver(t)
		var wg sync.WaitGroup
		for i := range maxAnswers + 100 {
			wg.Go(func() {
				if _, err := r.resolve(t.Context(), fmt.Sprint(i, ".test")); err != nil {
					t.Error(err)
				}
			})
		}
		if synctest.Wait(); lookups.Load() != maxLookups {
			t.Errorf("%d look-ups at once", lookups.Load())
		}
		if wg.Wait(); len(r.answers) > maxAnswers {
			t.Errorf("%d answers are held", len(r.answers))
		}
	})
}
