// Package released tests that what the releases offered and stored keeps
// working: their names, their stores and backups, the upgrade and the way back.
//
// The tests run real processes and see only what a user can. Their lists say
// what must stay, so adding to the product never fails one.
//
// To check the lists against the first release itself:
//
//	go test ./test/released -run 'Every|Commands' -against-release
//
// A release is built from the Git history, unless a variable such as
// PVEGATE_TEST_RELEASED_a7d9349 names its program. TestRecordFixtures says how to remake the fixtures.
package released
