package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/hub/account"
	"sandboxd/internal/hub/console"
	"sandboxd/internal/hub/store"
)

func (h *hubHost) resetLink() *cobra.Command {
	return &cobra.Command{
		Use:     "reset-link EMAIL",
		Short:   "Print a link that resets someone's console password, within 24 hours",
		Example: "  sandboxd hub reset-link ada@example.com",
		Args:    cobra.ExactArgs(1),
		RunE: h.onStore(func(ctx context.Context, s *store.Store, args []string) error {
			email, err := account.CanonicalEmail(args[0])
			if err != nil {
				return usage(err)
			}
			hub, err := s.Hub(ctx)
			if err != nil {
				return err
			}
			secret, err := s.OfferResetAsHost(ctx, email, time.Now())
			if err != nil {
				return err
			}
			printed := struct {
				Link string `json:"link"`
			}{console.OriginOf(hub).Reset(secret)}
			return result(h.out, printed, func() { h.out.printf("%s", printed.Link) })
		}),
	}
}
