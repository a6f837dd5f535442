// Package operate tests what an operator does to a pvegate that is at work: reloads, restarts and stops.
// It exports its way of doing so, for the same tests with a real client.
package operate

// finishing begins the log line of a pvegate that puts off its stop.
const finishing = "finishing before the stop"
