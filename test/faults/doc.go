// Package faults tests that pvegate keeps its promises while replicas, Redis and Proxmox
// fail. It uses the simulator, with real processes, Redis and HAProxy on loopback.
// docs/how-it-works.md states what clients see of each fault.
//
// The random fault test drives three replicas, with a short lease, on a Sentinel group. An
// operation is a clone, and often its destroy, and some writes lose their request or reply.
// Between operations the test kills or pauses replicas, and restarts Redis, fails it over,
// or makes it read-only or full. Then porcupine checks each ID's history, and the test checks
// that no job ran twice or was lost, that no refused request ran, and that no lane is held.
// Two deliberately broken variants must fail the same checks. The seed fixes the operations
// and the order of faults, but not the timing.
//
// To run more than the usual amount of this and the other random tests:
//
//	go test ./test/faults -v -timeout 1h -run RandomFaults -faults.ops 10000 -faults.seed 7
//	go test ./test/faults -run '^$' -bench HeapOverJobs -benchtime 2x
//	go test ./test/busy -scripts 25 -seed 7
//	go test ./internal/core -rapid.checks 1000 -rapid.seed 7
//	go test ./proxy -run '^$' -fuzz FuzzGovernedCalls -fuzztime 5m
//
// `go test -list Fuzz ./...` names the other fuzz targets.
package faults
