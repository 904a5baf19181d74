// Package e2e tests the sooner binary as a new user meets it: built once, and run in an empty home
// folder against simulated providers on this machine.
//
// The tests of the Python and Node SDKs are skipped until e2e/setup.sh has installed them.
package e2e
