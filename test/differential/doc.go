// Package differential draws random scripts of calls, plays each straight at the simulator and
// through pvegate, and checks that pvegate's waiting changed nothing but the time:
//
//   - What succeeds directly succeeds through pvegate.
//   - The end state is the one that the successful calls reach when they run one at a time, in the order of their arrival.
//   - A clone that its caller could bring to another node by hand gets there, and ends as it would by hand.
//   - A refused call and a read change nothing.
//   - A stop is never late.
//
// judge_test.go has the exact rules, exceptions_test.go what they allow, and script_test.go the language of
// the scripts. The odd seeds above 10,000 add clones to any node, migrations and guests under HA.
// A failure is shrunk to a short script and printed.
//
//	go test ./test/differential                                             # the fixed seeds
//	go test ./test/differential -run Fresh -v -for 20m -timeout 0           # fresh seeds
//	go test ./test/differential -run Replay -v -seed 7                      # one seed
//	go test ./test/differential -run Replay -v -script "$PWD/failure.txt"   # a printed script
//
// The machine's speed can change which way a script goes, but not whether that way is allowed. Work is
// held up by the simulator's gates and not by sleeping, and lock timeouts strike only where a script says so.
// The tests know pvegate only by HTTP: Proxmox's API, and the list of unfinished jobs in the status API.
package differential
