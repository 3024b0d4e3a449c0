package transfer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"sandboxd/internal/hint"
)

// A sender offers the sources of a hello, and sends what the receiver lacks.
type sender struct {
	hello
	hasher
	store *store
	wire  *wire

	pending []string // offered and not settled: a file's path, or "" for a leave
	// listen writes answers and closes it. It has room for a window, so listen
	// never waits, and neither does the receiver.
	answers chan answer
	heard   error // set before answers is closed; nil after the receiver's finish
}

// runSender calls abort to end its reading if it fails.
func runSender(ctx context.Context, h hello, s *store, w *wire, o observer, abort func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := &sender{hello: h, store: s, wire: w, answers: make(chan answer, window)}
	go func() {
		defer close(out.answers)
		if out.heard = out.listen(o); out.heard != nil {
			cancel()
			abort()
		}
	}()
	err := out.run(ctx)
	own := err != nil && ctx.Err() == nil && !errors.Is(err, errLost)
	if own {
		abort()
	}
	for range out.answers { //nolint:revive // waits for listen
	}
	if own || out.heard == nil {
		return err
	}
	return out.heard
}

func (s *sender) listen(o observer) error {
	for {
		k, body, err := s.wire.next(chunk)
		switch {
		case err != nil || k == kindFinish:
			return err
		case k != kindAnswer:
			err = o.hear(k, body)
		case len(s.answers) == window:
			err = violation("too many answers")
		default:
			var a answer
			if a, _, err = parse[answer](body); err == nil {
				s.answers <- a
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *sender) run(ctx context.Context) error {
	for i, src := range s.Sources {
		if err := s.offerSource(ctx, uint32(i), string(src.Path), string(src.Name)); err != nil {
			return err
		}
	}
	if err := s.settle(ctx, 0); err != nil {
		return err
	}
	s.wire.send(kindFinish, "")
	s.wire.flush()
	return s.wire.err
}

func (s *sender) fail(path string, err error) {
	s.wire.sendEvent(Event{Path: s.store.show(path), Err: err, atSource: true})
}

func (s *sender) offerSource(ctx context.Context, index uint32, typed, name string) error {
	path, err := s.store.locate(typed)
	if err != nil {
		s.wire.sendEvent(Event{Path: typed, Err: err, atSource: true})
		return nil //nolint:nilerr // it is reported, and the other sources go on
	}
	n, err := s.store.stat(path)
	if err == nil && strings.HasSuffix(typed, "/") {
		err = n.want(unix.S_IFDIR)
	}
	if err == nil {
		return s.offer(ctx, path, name, &index)
	}
	var names []string
	if errors.Is(err, fs.ErrNotExist) && isPattern(name) {
		names, _ = s.list(filepath.Dir(path)) // then nothing matches
		names = slices.DeleteFunc(names, func(found string) bool { return !matches(name, found) })
	}
	if len(names) == 0 {
		s.fail(path, err)
	}
	for _, name := range names {
		if err := s.offer(ctx, filepath.Join(filepath.Dir(path), name), name, &index); err != nil {
			return err
		}
	}
	return nil
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

// matches reads a pattern as a shell does.
func matches(pattern, name string) bool {
	ok, _ := filepath.Match(strings.ReplaceAll(pattern, "[!", "[^"), name) // a bad pattern matches nothing
	return ok && (!strings.HasPrefix(name, ".") || strings.HasPrefix(pattern, "."))
}

func (s *sender) list(path string) ([]string, error) {
	f, _, err := s.store.read(path, unix.S_IFDIR)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return slices.DeleteFunc(names, isTemporary), err
}

// offer offers one entry and all that it holds. source is nil below the top.
func (s *sender) offer(ctx context.Context, path, name string, source *uint32) error {
	n, err := s.store.stat(path)
	var names []string
	switch {
	case err != nil:
	case !n.isFolder():
		err = n.want(unix.S_IFREG)
	case !s.Recursive:
		err = hint.Wrap(errors.New("it is a folder"), "add -r to copy folders")
	default:
		names, err = s.list(path)
	}
	if err != nil {
		s.fail(path, err)
		return nil
	}
	o := offer{attributes: n.attributes()}
	if source != nil {
		o.Source = *source
	}
	if !n.isFolder() {
		send(s.wire, kindFile, o, name)
		s.pending = append(s.pending, path)
		return s.settle(ctx, window-1)
	}
	if source != nil {
		o.Identity = n.identity()
	}
	send(s.wire, kindFolder, o, name)
	for _, name := range names {
		if err := s.offer(ctx, filepath.Join(path, name), name, nil); err != nil {
			return err
		}
	}
	s.wire.send(kindLeave, "")
	s.pending = append(s.pending, "")
	return s.settle(ctx, window-1)
}

// settle deals with the answers that have come, and waits for more until few enough are pending.
func (s *sender) settle(ctx context.Context, few int) error {
	for ; len(s.pending) > 0 && s.wire.err == nil && ctx.Err() == nil; s.pending = s.pending[1:] {
		path := s.pending[0]
		if path == "" {
			continue
		}
		if len(s.answers) == 0 {
			if len(s.pending) <= few {
				break
			}
			s.wire.flush()
		}
		a, ok := <-s.answers
		if !ok {
			return violation("an early finish")
		}
		if a.Wish == wishNothing {
			continue
		}
		if err := s.sendFile(ctx, path, a); err != nil && ctx.Err() == nil {
			s.wire.send(kindWithdraw, "")
			s.fail(path, err)
		}
	}
	if s.wire.err != nil {
		return s.wire.err
	}
	return ctx.Err()
}

func (s *sender) sendFile(ctx context.Context, path string, a answer) error {
	f, now, err := s.store.read(path, unix.S_IFREG)
	if err != nil {
		return err
	}
	defer f.Close()
	sum, at := xxhash.New(), int64(0)
	if a.Wish == wishRest && a.Length > 0 && a.Length <= now.Size || a.Wish == wishCompare && a.Length == now.Size {
		held, err := s.prefix(ctx, f, a.Length)
		switch {
		case err != nil:
			return err
		case held.Sum64() != a.Digest:
		case a.Wish == wishCompare:
			s.wire.send(kindSame, "")
			return nil
		default:
			sum, at = held, a.Length
		}
	}
	send(s.wire, kindStart, start{now, at}, "")
	if s.DryRun {
		return nil
	}
	for ; at < now.Size && s.wire.err == nil; at += chunk {
		if err := s.wire.sendData(int(min(chunk, now.Size-at)), func(p []byte) error { return readInto(sum, f, p, at) }); err != nil {
			return err
		}
	}
	if err := s.checkSteady(ctx, f, now, sum.Sum64()); err != nil {
		return err
	}
	send(s.wire, kindEnd, sum.Sum64(), "")
	return nil
}

// checkSteady refuses a mixture of two versions of a file. One that has only grown, as a log does, passes.
func (s *sender) checkSteady(ctx context.Context, f *os.File, before attributes, digest uint64) error {
	info, err := f.Stat()
	if err != nil || info.Size() == before.Size && info.ModTime().Equal(before.Modified.time()) {
		return err
	}
	again, err := s.prefix(ctx, f, before.Size)
	if err == nil && again.Sum64() != digest {
		return errChanged
	}
	return err
}
