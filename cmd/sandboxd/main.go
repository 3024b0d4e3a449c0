// Command sandboxd runs a command in a rootless sandbox where every
// connection is checked by name and logged.
package main

import (
	"os"

	"sandboxd/internal/agent"
	"sandboxd/internal/cli"
	"sandboxd/internal/sandbox"
)

func main() {
	sandbox.Init()
	agent.Init()
	os.Exit(cli.Main(os.Args[1:]))
}
