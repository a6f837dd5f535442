// Package packaging holds the tests that build pvegate's image, package and
// archives and run them against the simulator. They are slow and need root:
//
//	go test -tags packaging ./test/packaging
//
// They run in mount and network namespaces of their own. So they can use the
// real ports and paths, reach no network, and leave the machine as it was.
package packaging
