// Package port reserves a loopback port for a server that will be taken down. A port that
// its server has closed may go to any other program, which then answers in the server's
// place, or keeps it from coming back.
package port
