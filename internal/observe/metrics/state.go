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

var descriptions []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	d := prometheus.NewDesc(name, help, labels, nil)
	descriptions = append(descriptions, d)
	return d
}

var (
	buildInfo  = describe("pvegate_build_info", "Always 1.", "version")
	storeUp    = describe("pvegate_store_up", "Whether this replica reaches its store.")
	upstreamUp = describe("pvegate_upstream_up", "Whether this replica reaches a Proxmox node.", "upstream")

	draining    = describe("pvegate_draining", "Whether new requests pass straight through.")
	jobs        = describe("pvegate_jobs", "Unfinished jobs.", "state")
	jobsLimit   = describe("pvegate_jobs_limit", "Unfinished jobs above which requests are refused.")
	longestWait = describe("pvegate_longest_wait_seconds", "Longest time that a queued job has waited so far.")
	ids         = describe("pvegate_ids", "IDs that have no guest and are not free.", "state")
	findings    = describe("pvegate_findings", "Open findings.", "kind")

	laneJobs       = describe("pvegate_lane_jobs", "Unfinished jobs on a storage.", "lane", "state")
	laneCap        = describe("pvegate_lane_copy_cap", "Copies that may run at once on a storage.", "lane")
	laneAllocation = describe("pvegate_lane_allocation_seconds", "Time for which one disk holds a storage's lock.", "lane")
)

// state turns the status into gauges, so that the two never disagree.
type state struct{ source status.Source }

func (state) Describe(out chan<- *prometheus.Desc) {
	for _, d := range descriptions {
		out <- d
	}
}

// Collect is called in a goroutine of the library's.
func (s state) Collect(out chan<- prometheus.Metric) { contain.Each(func() { s.collect(out) }) }

func (s state) collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	present := s.source.Status(status.Operator, 0)
	gauge(buildInfo, 1, present.Version)
	gauge(storeUp, one(present.Store.Healthy))
	for _, u := range present.Upstreams {
		gauge(upstreamUp, one(u.Healthy), u.URL)
	}
	gauge(draining, one(present.Draining))
	gauge(jobs, float64(present.Counts.Queued), "queued")
	gauge(jobs, float64(present.Counts.Running), "running")
	gauge(jobsLimit, float64(s.source.Ledger.Policy().QueueLength))
	gauge(longestWait, present.Counts.LongestWaitSeconds)
	gauge(ids, float64(present.Counts.Reserved), "reserved")
	gauge(ids, float64(present.Counts.Withheld), "withheld")

	open := map[string]float64{}
	for _, f := range present.Findings {
		open[f.Kind]++
	}
	for _, kind := range finding.Kinds {
		gauge(findings, open[string(kind)], string(kind))
	}
	for _, l := range labelled(present.Lanes) {
		gauge(laneJobs, float64(l.Queued), l.Name, "queued")
		gauge(laneJobs, float64(l.Running), l.Name, "running")
		gauge(laneCap, float64(l.CopyCap), l.Name)
		gauge(laneAllocation, l.AllocationSeconds, l.Name)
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
