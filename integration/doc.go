// Package integration holds the end-to-end tests, which drive the built binary.
//
// The test program re-executes itself in a lab (see package lab), where each
// test gets a host of its own with no route out. Started by root, the suite
// runs twice, as root and as an ordinary user; SANDBOXD_TEST_AS=root or =user
// picks one. A test that lacks an outside program skips, or fails when CI is set.
//
// The files named harness_* hold the helpers, and the others one feature each.
package integration
