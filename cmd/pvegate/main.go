// Command pvegate is a proxy in front of Proxmox VE that makes parallel provisioning safe.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/contain"
)

// errInterrupted is the cause of a command's context that SIGINT has ended.
var errInterrupted = fmt.Errorf("interrupted (%w)", context.Canceled)

func main() {
	if err := newRootCommand().ExecuteContext(untilSignal()); err != nil {
		fail(err.Error())
	}
}

// untilSignal returns a context that the first signal ends. A second ends the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	contain.Go(func() {
		if <-signals == os.Interrupt {
			cancel(errInterrupted)
		}
		cancel(nil)
		<-signals
		fail("stopped at once by a second signal")
	})
	return ctx
}

func fail(why string) {
	fmt.Fprintln(os.Stderr, "pvegate:", config.Printable(why))
	os.Exit(1)
}
