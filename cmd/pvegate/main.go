// Command pvegate is a proxy in front of Proxmox VE that makes parallel provisioning safe.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pvegate/pvegate/internal/config"
)

func main() {
	// The first signal ends each command's context. A second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "pvegate:", config.Printable(err.Error()))
		os.Exit(1)
	}
}
