package relay

import (
	"errors"
	"io"
	"sync"
	"time"
)

// partingGrace is how long the bytes that came before an abort may take to go ahead of it.
const partingGrace = time.Second

// Join passes bytes, half-closes, aborts and refusals between two streams until
// both directions have ended, and closes both. It returns the bytes that each
// sent. An idle pair holds no buffer.
func Join(a, b *Stream) (fromA, fromB int64) {
	var once sync.Once
	abort := func() {
		once.Do(func() {
			errA, errB := a.broken(), b.broken()
			passOn(a, errB)
			passOn(b, errA)
		})
	}
	// A direction that is blocked or finished would never notice a broken stream.
	late := time.AfterFunc(time.Hour, abort)
	late.Stop()
	defer late.Stop()
	a.watch(func() { late.Reset(partingGrace) })
	b.watch(func() { late.Reset(partingGrace) })

	var back sync.WaitGroup
	var errA, errB error
	back.Go(func() { fromB, errB = carry(a, b, abort) })
	fromA, errA = carry(b, a, abort)
	back.Wait()
	if errA != nil || errB != nil {
		abort()
	}
	a.Close()
	b.Close()
	return fromA, fromB
}

func passOn(s *Stream, cause error) {
	if refusal, ok := errors.AsType[*Refusal](cause); ok {
		_ = s.Refuse(refusal.Reason, refusal.Text)
	} else {
		_ = s.Abort()
	}
}

// carry copies one direction. If dst breaks, what it sent before is left for the
// other direction to deliver.
func carry(dst, src *Stream, abort func()) (total int64, err error) {
	for {
		waiting, err := src.await()
		n := min(waiting, maxFrame)
		if errors.Is(err, io.EOF) {
			return total, dst.CloseWrite()
		}
		b := borrow(n)
		if err == nil {
			n, err = src.Read(b.b[:n])
		}
		if err != nil {
			b.release()
			abort()
			return total, err
		}
		n, err = dst.write(b.b[:n], n < waiting)
		b.release()
		if total += int64(n); err != nil {
			return total, err
		}
	}
}
