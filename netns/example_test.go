package netns_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"sandboxd/netns"
)

func TestMain(m *testing.M) {
	netns.Init(nil) // first thing in main
	os.Exit(m.Run())
}

func Example() {
	box, _, err := netns.Start(context.Background(), netns.Spec{
		Hostname: "box",
		Mounts:   func() ([]netns.Mount, error) { return netns.System(nil) },
	})
	if err != nil {
		log.Fatal(err)
	}
	process, err := box.Run(netns.Command{
		Args:  []string{"sh", "-c", "uname -n; ls /sys/class/net/lo/mtu; exit 3"},
		Dir:   "/",
		Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(process.Wait())
	box.Close()
	// Output:
	// box
	// /sys/class/net/lo/mtu
	// 3
}
