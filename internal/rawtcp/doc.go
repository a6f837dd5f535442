// Package rawtcp reads and writes sockets without telling Go's scheduler.
//
// The scheduler takes every system call for one that may block. It wakes a thread that then looks every
// 20 µs whether to hand the processor on, which for a proxy costs as much as the calls do. A socket's
// calls never block, as Go waits for it in the poller.
package rawtcp
