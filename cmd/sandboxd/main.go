// Command sandboxd runs a command in a rootless sandbox where every
// connection is checked by name and logged.
package main

import (
	"os"

	"sandboxd/internal/agent"
	"sandboxd/internal/cli"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/shell"
)

func main() {
	sandbox.Init()
	agent.Init()
	shell.Init()
	os.Exit(cli.Main(os.Args[1:]))
}
