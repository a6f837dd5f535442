package findings_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/findings"
	"github.com/pvegate/pvegate/internal/observe/metrics"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
)

// BenchmarkObserve measures what findings and metrics add to a call that passes through.
func BenchmarkObserve(b *testing.B) {
	l := rig.Start(b, rig.Options{Quiet: true}).Gates[0].Ledger
	watcher, counters := findings.Start(findings.Options{Ledger: l}), metrics.New(status.Source{Ledger: l})
	defer watcher.Close()
	for name, path := range map[string]string{"version": "version", "config": vm(12345, "config")} {
		b.Run(name, func(b *testing.B) {
			r := httptest.NewRequest(http.MethodGet, "/api2/json/"+path, nil)
			call, _ := pve.ParseCall(r.RequestURI)
			o := observe.Answer{Request: r, Call: &engine.Call{Target: call, Arrived: time.Now()}, Status: http.StatusOK, Passed: true}
			b.ReportAllocs()
			for b.Loop() {
				counters.Saw(o)
				watcher.Saw(o)
			}
		})
	}
}
