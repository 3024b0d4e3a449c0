package cli

import (
	"runtime"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version = "devel"

func newVersion(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  sandboxd version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build := struct {
				Version  string `json:"version"`
				Platform string `json:"platform"`
			}{version, runtime.GOOS + "/" + runtime.GOARCH}
			return result(out, build, func() { out.printf("sandboxd %s %s", build.Version, build.Platform) })
		},
	}
}
