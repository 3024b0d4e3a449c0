// Package hubapi is what a machine and a hub say to each other, and the
// machine's side of saying it. The hub and the daemon share nothing else.
//
// A machine reads an [EnrollmentKey], calls [Enroll] once and stores the
// [Membership]. From then on a [Dialer] gives it an [Uplink], which carries
// snapshots of the workspace, requests to the hub and streams to other machines.
package hubapi

// Version is the version of this protocol. A hub refuses any other.
const Version = 1

// The hub's HTTP endpoints.
const (
	PathEnroll    = "/.sandboxd/enroll"
	PathChallenge = "/.sandboxd/challenge"
	PathUplink    = "/.sandboxd/uplink"
	PathVerify    = "/.sandboxd/identity/verify"
	PathJWKS      = "/.well-known/jwks.json"
	PathHealth    = "/healthz"
	PathReady     = "/readyz"
)

// HeaderVersion carries [Version] in every request of a machine.
const HeaderVersion = "Sandboxd-Version"
