// Package uplink is a machine's half of its workspaces.
//
// [Enroll] stores a [Membership]. In the daemon, a [Machine] keeps a [Workspace]
// connected for each. A Workspace holds a copy of the hub's snapshot, to find
// others by, and the machine's own records, which have the last word: the keys
// of its peers, and the services that it offers.
//
// Machines ask each other for connections with requests of a [Kind].
package uplink
