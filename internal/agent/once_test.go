package agent

import (
	"context"
	"errors"
	"testing"
)

func TestAnInputWhoseSenderHasLeftDoesNotWaitItsTurn(t *testing.T) {
	var o onceOnly
	left, leave := context.WithCancel(t.Context())
	leave()
	err := o.do(t.Context(), "first", func() error {
		return o.do(left, "second", func() error { return nil })
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
