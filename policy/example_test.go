package policy_test

import (
	"fmt"
	"log"
	"net/netip"

	"sandboxd/policy"
)

func Example() {
	file, err := policy.Parse([]byte("[network]\nallow = ['*.example.com']"), "policy.toml", ".")
	if err != nil {
		log.Fatal(err)
	}
	rules := policy.Compile(file.Rules())

	target, err := policy.NewTarget("WWW.example.com", 443)
	if err != nil {
		log.Fatal(err)
	}
	decision := rules.Decide(target)
	fmt.Println(decision.Message())

	decision = rules.Guard(decision, netip.MustParseAddr("10.0.0.5"), false)
	fmt.Println(decision.Message())
	fmt.Println(decision.Suggestion())
	// Output:
	// www.example.com:443 is allowed by the rule *.example.com (policy.toml:2)
	// www.example.com:443 resolves to 10.0.0.5, which is a private address
	// --allow-private www.example.com
}

func ExampleSniffer() {
	sniffer := policy.NewSniffer(80)
	for _, chunk := range []string{"GET / HTTP/1.1\r\nHo", "st: example.com\r\n\r\n"} {
		switch finding := sniffer.Feed([]byte(chunk)); finding.Outcome {
		case policy.SniffNamed:
			fmt.Println("forward only if allowed:", finding.Targets)
		case policy.SniffMalformed:
			fmt.Println("cut:", finding.Problem)
		default:
			fmt.Println("forward")
		}
	}
	// Output:
	// forward
	// forward only if allowed: [example.com:80]
}
