package certs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/libdns/cloudflare"
	"github.com/libdns/libdns"
	"go.uber.org/zap"
)

const hookTimeout = 2 * time.Minute

func dnsSolver(o ACME, tune tuning, logger *zap.Logger) (*certmagic.DNS01Solver, error) {
	solver := &certmagic.DNS01Solver{}
	solver.Resolvers, solver.Logger = o.DNSResolvers, logger
	if o.DNSWait > 0 {
		solver.PropagationDelay, solver.PropagationTimeout = o.DNSWait, -1
	}
	if o.DNSHook == "" {
		solver.DNSProvider = &cloudflare.Provider{APIToken: o.CloudflareToken, HTTPClient: tune.cloudflare}
		return solver, nil
	}
	program, err := exec.LookPath(o.DNSHook)
	if err != nil {
		return nil, fmt.Errorf("--acme-dns-hook: %w: give the path of an executable file, with no arguments", err)
	}
	solver.DNSProvider = dnsHook(program)
	return solver, nil
}

// dnsHook is a program called as `PROGRAM present|cleanup NAME. VALUE`, as lego
// calls its exec provider, so that scripts written for that work here.
type dnsHook string

func (h dnsHook) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.run(ctx, "present", zone, records)
}

func (h dnsHook) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.run(ctx, "cleanup", zone, records)
}

func (h dnsHook) run(ctx context.Context, action, zone string, records []libdns.Record) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	for _, record := range records {
		cmd := exec.CommandContext(ctx, string(h), action, libdns.AbsoluteName(record.RR().Name, zone), record.RR().Data)
		// The hook needs its provider's variables, and none of pvegate's secrets.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "PVEGATE_") })
		cmd.WaitDelay = time.Second
		if output, err := cmd.CombinedOutput(); err != nil {
			said := strings.TrimSpace(string(output))
			return fmt.Errorf("%s %s: %w: %.300s", h, action, err, said[strings.LastIndexByte(said, '\n')+1:])
		}
	}
	return nil
}
