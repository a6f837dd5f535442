package released

// The lists of what a running replica shows. An entry may be added, and never removed.

// A field is "path:type", or "path=value" for one of a fixed set of values.
const (
	jobFields = `id:string call:string caller:string client:string node:string vmid:number source:number name:string lanes[]:string
		state:string task_id:string attempts:number created:string wait_seconds:number run_seconds:number cancellable:bool`
	endedFields = jobFields + " ended:string exit:string"
	holdFields  = "vmid:number state:string caller:string since:string until:string releasable:bool"
)

// releasedStatus is GET status and `pvegate status --json`, by the object that has the fields.
var releasedStatus = map[string]string{
	"":             "version:string now:string draining:bool",
	"viewer.":      "name:string audit:bool modify:bool",
	"store.":       "kind=redis healthy:bool",
	"upstreams[].": "node:string url:string healthy:bool error:string",
	"drain.":       "jobs:number results:number safe:bool",
	"totals.":      "conflicts_prevented:number retries_hidden:number",
	"counts.":      "running:number queued:number reserved:number withheld:number longest_wait_seconds:number",
	"findings[].":  "id:string kind:string caller:string vmid:number title:string cause:string cure:string since:string dismissible:bool",
	"lanes[].":     "name=pve1/local-lvm kind:string running:number queued:number copy_cap:number allocation_seconds:number",
	"ids[].":       holdFields + " state=reserved state=destroyed state=failed",
	"recent[].":    endedFields + " orphans[]:string state=done state=failed cause=id-taken client=karpenter",
	"jobs[].": jobFields + ` activity:string position:number likely_wait_seconds:number
		state=queued state=sending state=running client=go client=go-proxmox`,
}

// releasedHistory is GET history and `pvegate status VMID --json`.
var releasedHistory = map[string]string{"": "now:string complete:bool", "jobs[].": endedFields, "ids[].": holdFields}

// releasedJob is GET jobs/{job}.
var releasedJob = map[string]string{"": endedFields + " log[]:string"}

// releasedChange is the answer to every POST, and any refusal.
var releasedChange = map[string]string{"": "message:string"}

// releasedStoreFault is the status while the store is down.
var releasedStoreFault = map[string]string{"store.": "error:string"}

const (
	aboutID  = "caller:string vmid:number detail:string"
	aboutJob = "caller:string vmid:number job:string call:string lane:string wait:string"
)

// releasedEvents maps a log line's message to its fields, besides the time.
var releasedEvents = map[string]string{
	"serving":                "level=info listen:string admin:string replica:string",
	"stopping":               "level=info",
	"presenting certificate": "level=info expires:string fingerprint:string",

	"reserved":        "level=info " + aboutID,
	"read-as-taken":   "level=info " + aboutID,
	"conflict":        "level=info " + aboutID,
	"withheld":        "level=info " + aboutID,
	"released":        "level=info " + aboutID,
	"range-exhausted": "level=warn caller:string detail:string",

	"queued":         "level=info " + aboutJob,
	"refused":        "level=warn " + aboutID,
	"joined":         "level=info detail:string " + aboutJob,
	"task-id-issued": "level=info " + aboutJob,
	"started":        "level=info " + aboutJob,
	"retried":        "level=info detail:string " + aboutJob,
	"requeued":       "level=info detail:string " + aboutJob,
	"taken-over":     "level=info " + aboutJob,
	"unwatched":      "level=warn " + aboutJob,
	"done":           "level=info detail:string " + aboutJob,
	"failed":         "level=warn detail:string " + aboutJob,

	"disk-orphaned":    "level=warn detail:string " + aboutJob,
	"copy-cap-changed": "level=info detail:string " + aboutJob,
	"drain-changed":    "level=info caller:string detail:string",
	"finding":          "level=warn kind:string caller:string vmid:number title:string cause:string cure:string",
	"finding-cleared":  "level=info " + aboutID,

	"Proxmox node is unreachable":                                         "level=warn upstream:string error:string",
	"Proxmox node is reachable again":                                     "level=info upstream:string node:string",
	"the store is down: governed calls wait, and all others pass through": "level=error error:string",
	"the store is back":                                                   "level=info down_for:string",
}

const (
	handlings = "passed answered"
	calls     = `qemu-clone lxc-clone qemu-create lxc-create qemu-destroy lxc-destroy qemu-move-disk lxc-move-volume qemu-template
		lxc-template qemu-migrate lxc-migrate qemu-resize lxc-resize qemu-config lxc-config volume-allocate volume-delete`
)

// labels maps each label of a metric to the values that it must have, if those are fixed.
type labels map[string]string

var releasedMetrics = []struct {
	name, kind string
	labels     labels
}{
	{"pvegate_build_info", "gauge", labels{"version": ""}},
	{"pvegate_store_up", "gauge", nil},
	{"pvegate_upstream_up", "gauge", labels{"upstream": ""}},
	{"pvegate_requests_total", "counter", labels{"handling": handlings, "code": "1xx 2xx 3xx 4xx 5xx"}},
	{"pvegate_request_duration_seconds", "histogram", labels{"handling": handlings, "le": "0.001 0.005 0.025 0.1 0.5 1 5 30 120"}},
	{"pvegate_decisions_total", "counter", labels{"decision": `reserved read-as-taken conflict withheld released range-exhausted queued refused
		joined task-id-issued started retried requeued unwatched done failed disk-orphaned copy-cap-changed drain-changed finding finding-cleared`}},
	{"pvegate_jobs_finished_total", "counter", labels{"outcome": `done proxmox id-taken cancelled dropped waited-too-long node-down credential
		guest-changed guest-gone outcome-unknown`}},
	{"pvegate_job_wait_seconds", "histogram", labels{"call": calls, "le": "0.1 0.5 1 2.5 5 10 30 60 120 300 600 1800 3600"}},
	{"pvegate_job_run_seconds", "histogram", labels{"call": calls, "le": "0.1 0.5 1 2.5 5 10 30 60 120 300 600 1800 3600"}},
	{"pvegate_jobs", "gauge", labels{"state": "queued running"}},
	{"pvegate_jobs_limit", "gauge", nil},
	{"pvegate_longest_wait_seconds", "gauge", nil},
	{"pvegate_ids", "gauge", labels{"state": "reserved withheld"}},
	{"pvegate_findings", "gauge", labels{"kind": "agent-silent agent-exec-failing guest-missing never-configured id-taken orphaned-disk slow-storage range-low"}},
	{"pvegate_draining", "gauge", nil},
	{"pvegate_lane_jobs", "gauge", labels{"lane": "pve1/local-lvm", "state": "queued running"}},
	{"pvegate_lane_copy_cap", "gauge", labels{"lane": "pve1/local-lvm"}},
	{"pvegate_lane_allocation_seconds", "gauge", labels{"lane": "pve1/local-lvm"}},
	{"go_goroutines", "gauge", nil},
	{"process_resident_memory_bytes", "gauge", nil},
}
