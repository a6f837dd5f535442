// Package released tests that what the first release offered and stored keeps
// working: its names, its stores, and an upgrade from it or back to it.
//
// The tests run real processes and see only what a user can. Their lists say
// what must stay, so adding to the product never fails one.
//
// To check the lists and the fixtures against the release itself:
//
//	go test ./test/released -against-release
//
// The release is built from the Git history, unless PVEGATE_TEST_RELEASED names it.
package released
