// Command bench measures pvegate beside direct calls, nginx, HAProxy and Caddy,
// and prints the table in docs/performance.md. It needs Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/pvegate/pvegate/internal/pve"
)

// A row is one kind of work, and yields one or more lines of the table.
type row struct {
	name string
	run  func(*lab, context.Context) ([]line, error)
	// waits marks a row that mostly sleeps. Such rows run side by side, and the rest alone.
	waits bool
	// reads marks a row that changes nothing, and so can run against a real Proxmox.
	reads bool
	// writes marks a row that runs only against a real Proxmox, and only if it is named.
	writes bool
}

var rows = []row{
	{name: "clones", run: (*lab).clones, waits: true},
	{name: "ready", run: (*lab).ready, waits: true},
	{name: "knee", run: (*lab).knee, waits: true},
	{name: "unreported", run: (*lab).unreported, waits: true},
	{name: "calls", run: (*lab).calls, waits: true},
	{name: "migrations", run: (*lab).migrations, waits: true},
	{name: "spread", run: (*lab).spread, waits: true},
	{name: "restores", run: (*lab).restores, writes: true},
	{name: "sweep", run: (*lab).sweep},
	{name: "polls", run: (*lab).ownPolls, waits: true},
	{name: "fairness", run: (*lab).fairness, waits: true},
	{name: "handoff", run: (*lab).handoff},
	{name: "guests", run: (*lab).guests},
	{name: "status", run: (*lab).taskStatus, reads: true},
	{name: "config", run: (*lab).configRead, reads: true},
	{name: "pollers", run: (*lab).pollers, waits: true},
	{name: "nextid", run: (*lab).nextID},
	{name: "lists", run: (*lab).lists, reads: true},
	{name: "readers", run: (*lab).readers},
	{name: "readers-cpu", run: (*lab).readersCPU},
	{name: "distance", run: (*lab).distance},
	{name: "range", run: (*lab).fullRange},
	{name: "cluster", run: (*lab).largeCluster},
	{name: "queue", run: (*lab).queue},
	{name: "cpu", run: (*lab).cpuPerJob},
	{name: "history", run: (*lab).history},
	{name: "upload", run: (*lab).upload},
}

const tokenVariable = "BENCH_TOKEN"

type options struct {
	// against is the other build in the cpu row.
	binary, against string
	// only is a part of the names of the calls that the calls and sweep rows are to make.
	only string
	// batches and jobs are the sizes of the clones and queue rows.
	batches, jobs []int
	rounds        int
	round         time.Duration
	ended         int
	uploadMiB     int64
	// real is the Proxmox to read from in place of the simulator, if it has a URL.
	real proxmox
	// These are for the restores row.
	archive, storage, target string
	firstFree                int
	// chart is the file in which the ready row draws.
	chart string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	o, chosen, err := parse(args, os.Getenv(tokenVariable))
	if err != nil {
		return err
	}
	l, err := newLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	lines, err := l.measure(ctx, chosen)
	fmt.Print(table(lines))
	return err
}

func parse(args []string, token string) (o options, chosen []row, err error) {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprintf(os.Stderr, "go run ./test/bench [flags] [%s]...\n%s", strings.Join(names, "|"), flags.FlagUsages())
	}
	flags.StringVar(&o.binary, "pvegate", "", "binary to measure; by default it is built from this checkout")
	flags.StringVar(&o.against, "against", "", "another binary, which the cpu row compares it with")
	flags.StringVar(&o.only, "only", "", "a part of the names of the calls to make in the calls and sweep rows")
	flags.IntSliceVar(&o.batches, "clones", []int{12, 50}, "batch sizes in the clones and knee rows")
	flags.IntSliceVar(&o.jobs, "jobs", []int{1000, 10_000}, "queue lengths in the queue row, the baseline first")
	flags.IntVar(&o.rounds, "rounds", 5, "rounds of the status, config and lists rows, of which the median counts")
	flags.DurationVar(&o.round, "round", 2*time.Second, "length of each such round")
	flags.IntVar(&o.ended, "ended", 100_000, "ended jobs in the history row")
	flags.Int64Var(&o.uploadMiB, "upload-mib", 4096, "size of the upload")
	flags.StringVar(&o.real.url, "upstream", "", "real Proxmox for the status, config and lists rows, with its token in "+tokenVariable)
	flags.StringVar(&o.real.caFile, "upstream-ca", "", "its CA certificate")
	flags.StringVar(&o.real.node, "node", "", "its node, which must have a finished task that the token can see")
	flags.IntVar(&o.real.vmid, "vmid", 0, "a VM on that node whose config the token can read")
	flags.StringVar(&o.archive, "archive", "", "the volume ID of a backup there, for the restores row")
	flags.StringVar(&o.storage, "storage", "", "the storage to restore it to")
	flags.StringVar(&o.target, "target", "", "a node to migrate the restored guests to")
	flags.IntVar(&o.firstFree, "first-id", 0, fmt.Sprint("the first of ", realBatch, " free IDs, at which that row makes and destroys guests"))
	flags.StringVar(&o.chart, "chart", "", "SVG file in which the ready row draws its chart")
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if slices.Min(slices.Concat(o.batches, o.jobs, []int{o.ended, o.rounds, int(o.round.Milliseconds()), int(o.uploadMiB)})) < 1 {
		return o, nil, errors.New("every count, size and length must be positive")
	}
	isReal := o.real.url != ""
	if o.real.token = "PVEAPIToken=" + token; isReal && (token == "" || o.real.caFile == "" || o.real.node == "" || o.real.vmid == 0) {
		return o, nil, fmt.Errorf("--upstream needs --upstream-ca, --node, --vmid and %s=USER@REALM!NAME=SECRET", tokenVariable)
	}
	for _, name := range flags.Args() {
		if at := slices.Index(names, name); at < 0 {
			return o, nil, fmt.Errorf("no row is named %q: choose from %s", name, strings.Join(names, ", "))
		} else if rows[at].writes && (!isReal || o.archive == "" || o.storage == "" || o.firstFree < pve.FirstID) {
			return o, nil, fmt.Errorf("the %s row needs --upstream, --archive, --storage and --first-id", name)
		} else if isReal && !rows[at].reads && !rows[at].writes {
			return o, nil, fmt.Errorf("the %s row runs only against the simulator: leave out --upstream", name)
		}
	}
	if slices.Contains(flags.Args(), "cpu") && o.against == "" {
		return o, nil, errors.New("the cpu row needs --against")
	}
	for _, r := range rows {
		if slices.Contains(flags.Args(), r.name) || (flags.NArg() == 0 && !r.writes && (r.reads || !isReal)) {
			chosen = append(chosen, r)
		}
	}
	return o, chosen, nil
}

// measure returns the lines of every row that ran, even if another failed.
func (l *lab) measure(ctx context.Context, chosen []row) ([]line, error) {
	lines, errs := make([][]line, len(chosen)), make([]error, len(chosen))
	runRow := func(i int) {
		began := time.Now()
		if lines[i], errs[i] = chosen[i].run(l, ctx); errs[i] != nil {
			errs[i] = fmt.Errorf("%s: %w", chosen[i].name, errs[i])
		}
		fmt.Fprintf(os.Stderr, "%s took %s\n", chosen[i].name, time.Since(began).Round(time.Second))
	}
	for i, r := range chosen {
		if !r.waits {
			runRow(i)
		}
	}
	_ = together(len(chosen), len(chosen), func(i int) error {
		if chosen[i].waits {
			runRow(i)
		}
		return nil
	})
	return slices.Concat(lines...), errors.Join(errs...)
}
