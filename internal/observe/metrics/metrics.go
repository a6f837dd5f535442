// Package metrics exports a replica's work to Prometheus. No label takes a value
// that a client can choose freely, and none names a caller or a guest.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe"
)

// Metrics counts what this replica does, and reads the rest at each scrape.
type Metrics struct {
	registry            *prometheus.Registry
	passed, answered    requests
	decisions, finished *prometheus.CounterVec
	wait, run           *prometheus.HistogramVec
}

// requests has its labels looked up beforehand, since every request comes here.
type requests struct {
	byClass  [5]prometheus.Counter
	duration prometheus.Observer
}

var (
	requestBuckets = []float64{.001, .005, .025, .1, .5, 1, 5, 30, 120}
	jobBuckets     = []float64{.1, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600}

	// These start at zero, or Prometheus would miss the first of each.
	watchedDecisions = []event.Decision{event.IDConflict, event.IDExhausted, event.JobRefused, event.JobRetried, event.DiskOrphaned}
	outcomes         = []job.Outcome{
		job.Succeeded, job.FailedInProxmox, job.IDTaken, job.Cancelled, job.Dropped, job.WaitedTooLong, job.NodeDown, job.CredentialRefused,
		job.GuestChanged, job.GuestGone, job.OutcomeUnknown,
	}
)

// New returns the metrics of a replica.
func New(source status.Source) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(state{source}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help, label string, buckets []float64) *prometheus.HistogramVec {
		return promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{label})
	}
	total := counter("pvegate_requests_total", "Requests, by who answered and the class of the status.", "handling", "code")
	duration := histogram("pvegate_request_duration_seconds", "Time from a request to its status line.", "handling", requestBuckets)
	m.decisions = counter("pvegate_decisions_total", "Decisions of this replica, named as in the log.", "decision")
	m.finished = counter("pvegate_jobs_finished_total", "Jobs that this replica ended: done, or why they failed.", "outcome")
	m.wait = histogram("pvegate_job_wait_seconds", "Time that finished jobs spent queued.", "call", jobBuckets)
	m.run = histogram("pvegate_job_run_seconds", "Time that finished jobs spent started.", "call", jobBuckets)

	for handling, r := range map[string]*requests{"passed": &m.passed, "answered": &m.answered} {
		r.duration = duration.WithLabelValues(handling)
		for i := range r.byClass {
			r.byClass[i] = total.WithLabelValues(handling, strconv.Itoa(i+1)+"xx")
		}
	}
	for _, decision := range watchedDecisions {
		m.decisions.WithLabelValues(string(decision))
	}
	for _, outcome := range outcomes {
		m.finished.WithLabelValues(string(outcome))
	}
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Saw counts an answer to a client.
func (m *Metrics) Saw(o observe.Answer) {
	r := &m.answered
	if o.Passed {
		r = &m.passed
	}
	r.byClass[min(max(o.Status/100, 1), 5)-1].Inc()
	r.duration.Observe(time.Since(o.Arrived).Seconds())
}

// Hear counts a decision.
func (m *Metrics) Hear(e event.Event) {
	m.decisions.WithLabelValues(string(e.Decision)).Inc()
	if j := e.Job; j != nil && !j.Uneventful() && (e.Decision == event.JobDone || e.Decision == event.JobFailed) {
		m.finished.WithLabelValues(string(j.End.Outcome)).Inc()
		m.wait.WithLabelValues(j.Asked.Kind).Observe(j.Waiting.Before.Seconds())
		if j.Tries > 0 {
			m.run.WithLabelValues(j.Asked.Kind).Observe(status.Ran(j, j.End.At).Seconds())
		}
	}
}
