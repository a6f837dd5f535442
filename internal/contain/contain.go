// Package contain keeps a panic to the work in which it happened. In Go, one in any goroutine
// ends the process, and with it every client's connection. So all of pvegate's goroutines
// start here, which a test enforces.
//
// Work that can panic must give back its locks, and tell those who wait for it, with defer
// or after Run.
package contain

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/pause"
)

// restartAfter is well within a lease, and keeps a loop that always panics from taking a core.
const restartAfter = 250 * time.Millisecond

var (
	log atomic.Pointer[zerolog.Logger]
	// lines keeps a panic that comes again and again from filling the log.
	lines = &zerolog.BurstSampler{Burst: 10, Period: time.Minute}
)

func init() { LogTo(zerolog.New(os.Stderr)) }

// LogTo says where the process logs its panics.
func LogTo(l zerolog.Logger) { log.Store(new(l.Sample(lines))) }

// Run does work now. If that panics, it logs the stack and returns an error.
func Run(work func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = describe(cause)
			log.Load().Error().Err(err).Str("stack", string(debug.Stack())).Msg("a fault in pvegate has ended one piece of work")
		}
	}()
	work()
	return nil
}

// describe quotes only Go's own words. Another value could hold a credential, and the stack shows where it came from.
func describe(cause any) error {
	if fault, ok := cause.(runtime.Error); ok {
		return fmt.Errorf("panic: %w", fault)
	}
	return fmt.Errorf("panic with a %T", cause)
}

// Each does every step, even if an earlier one panics.
func Each(steps ...func()) {
	for _, step := range steps {
		_ = Run(step) // It has been logged.
	}
}

// Func returns work in the form to give to time.AfterFunc and the like, which start a goroutine.
func Func(work func()) func() { return func() { Each(work) } }

// Go does work in a new goroutine.
func Go(work func()) { go Each(work) }

// Restart runs a loop until it returns, and starts it again after each panic, unless ctx has ended.
func Restart(ctx context.Context, loop func()) {
	for Run(loop) != nil && pause.Sleep(ctx, restartAfter) {
	}
}

// Group is goroutines that can be waited for. The zero value is ready to use.
type Group struct{ running sync.WaitGroup }

// Go does work in a new goroutine.
func (g *Group) Go(work func()) { g.running.Go(Func(work)) }

// Keep is Restart in a new goroutine. It is for a loop that pvegate cannot do without.
func (g *Group) Keep(ctx context.Context, loop func()) { g.Go(func() { Restart(ctx, loop) }) }

// Wait returns once all have ended.
func (g *Group) Wait() { g.running.Wait() }
