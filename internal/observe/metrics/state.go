package metrics

import (
	"slices"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// maxLanes bounds the lane label. The busiest lanes are kept.
const maxLanes = 100

// state turns the status into gauges, so that the two never disagree.
type state struct{ source status.Source }

// Describe sends nothing, which tells the library to take the gauges as they come.
func (state) Describe(chan<- *prometheus.Desc) {}

// Collect is called in a goroutine of the library's.
func (s state) Collect(out chan<- prometheus.Metric) { contain.Each(func() { s.collect(out) }) }

func (s state) collect(out chan<- prometheus.Metric) {
	type labels = prometheus.Labels
	gauge := func(name, help string, value float64, l labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, l), prometheus.GaugeValue, value)
	}
	present := s.source.Status(status.Operator, 0)
	gauge("pvegate_build_info", "Always 1.", 1, labels{"version": present.Version})
	gauge("pvegate_store_up", "Whether this replica reaches its store.", one(present.Store.Healthy), nil)
	for _, u := range present.Upstreams {
		gauge("pvegate_upstream_up", "Whether this replica reaches a Proxmox node.", one(u.Healthy), labels{"upstream": u.URL})
	}

	gauge("pvegate_draining", "Whether new requests pass straight through.", one(present.Draining || present.Watching), nil)
	for state, n := range map[string]int{"queued": present.Counts.Queued, "running": present.Counts.Running} {
		gauge("pvegate_jobs", "Unfinished jobs.", float64(n), labels{"state": state})
	}
	gauge("pvegate_jobs_limit", "Unfinished jobs above which requests are refused.", float64(s.source.Ledger.Policy().QueueLength), nil)
	gauge("pvegate_longest_wait_seconds", "Longest time that a queued job has waited so far.", present.Counts.LongestWaitSeconds, nil)
	for state, n := range map[string]int{"reserved": present.Counts.Reserved, "withheld": present.Counts.Withheld} {
		gauge("pvegate_ids", "IDs that have no guest and are not free.", float64(n), labels{"state": state})
	}

	open := map[string]float64{}
	for _, f := range present.Findings {
		open[f.Kind]++
	}
	for _, kind := range finding.Kinds {
		gauge("pvegate_findings", "Open findings.", open[string(kind)], labels{"kind": string(kind)})
	}
	for _, l := range labelled(present.Lanes) {
		for state, n := range map[string]int{"queued": l.Queued, "running": l.Running} {
			gauge("pvegate_lane_jobs", "Unfinished jobs on a storage.", float64(n), labels{"lane": l.Name, "state": state})
		}
		gauge("pvegate_lane_copy_cap", "Copies that may run at once on a storage.", float64(l.CopyCap), labels{"lane": l.Name})
		gauge("pvegate_lane_allocation_seconds", "Time for which one disk holds a storage's lock.", l.AllocationSeconds, labels{"lane": l.Name})
	}
}

// labelled picks the lanes fit to be labels. A request can name a storage that
// does not exist, in any bytes, and a label that Prometheus rejects would fail the whole scrape.
func labelled(lanes []status.Lane) []status.Lane {
	lanes = slices.DeleteFunc(lanes, func(l status.Lane) bool {
		return l.Kind == "guest" || len(l.Name) > 128 || !utf8.ValidString(l.Name)
	})
	slices.SortStableFunc(lanes, func(a, b status.Lane) int { return b.Queued + b.Running - a.Queued - a.Running })
	return lanes[:min(len(lanes), maxLanes)]
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
