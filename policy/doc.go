// Package policy decides which connections a sandbox may make. It never
// touches the network: the caller resolves and dials, and asks at each step.
//
//  1. [NewTarget] puts the host in canonical form, or refuses it.
//  2. [Policy.Decide] finds the deciding rule and the route.
//  3. [Policy.Guard] judges each address that the host resolved to.
//  4. A [Sniffer] finds the name inside a TLS hello or an HTTP request.
//  5. On a host with HTTP rules, [Inspection.Decide] judges each request.
//
// Rules come from [ParseRules], or from a [File]: [Load] reads one from TOML,
// [FromFlags] builds one from a command line, and [Merge] joins them.
package policy
