package engine_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pvegate/pvegate/internal/pve"
)

// answer is what the scripted Proxmox does with one write. With neither a refusal nor an exit, the write succeeds and starts no task.
type answer struct {
	// refusal is the reason phrase of a 500.
	refusal string
	// exit is how the write's task ends.
	exit string
	// held keeps the task running until the test calls release.
	held bool
	// silent starts the task, but never replies.
	silent bool
}

var (
	succeeds = answer{exit: "OK"}
	held     = answer{exit: "OK", held: true}
	noTask   = answer{}
)

// script has the answers to each write, in order, by the last segment of its path.
type script map[string][]answer

type task struct {
	answer
	id pve.UPID
	// reads counts the looks at its log or status. A task runs during the first, so that the engine has to wait for it.
	reads int
}

func (k *task) ended() bool { return !k.held && k.reads > 1 }

// proxmox follows a script. It fails the test on a write that is not in the script, or that comes while a task runs.
type proxmox struct {
	t      *testing.T
	server *httptest.Server
	// silenced receives a value when a silent answer has started its task.
	silenced chan struct{}

	mu     sync.Mutex
	script script
	tasks  []*task
	// writes names the writes that have come, and calls names the reads too.
	writes, calls []string
	// onWrite, if set, is called as each write arrives.
	onWrite func()
}

func newProxmox(t *testing.T, s script) *proxmox {
	p := &proxmox{t: t, script: s, silenced: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api2/json/nodes/pve1/qemu/100/{name}", p.write)
	mux.HandleFunc("GET /api2/json/nodes/pve1/tasks", p.listTasks)
	mux.HandleFunc("GET /api2/json/nodes/pve1/tasks/{id}/{part}", p.readTask)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("unexpected call: %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	p.server = httptest.NewServer(mux)
	t.Cleanup(p.server.Close)
	return p
}

// RoundTrip sends each of the engine's calls to the scripted server.
func (p *proxmox) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", p.server.Listener.Addr().String()
	return p.server.Client().Transport.RoundTrip(r)
}

func (p *proxmox) write(w http.ResponseWriter, r *http.Request) {
	assert.Equal(p.t, credential, pve.CredentialOf(r.Header), "every step is sent with the client's credential")
	next, taskID := p.take(r.PathValue("name"))
	switch {
	case next.silent:
		p.silenced <- struct{}{}
		<-r.Context().Done()
	case next.refusal != "":
		p.refuse(w, next.refusal)
	default:
		sendData(w, taskID)
	}
}

// take records a write and returns its answer, with the ID of the task that it has started, if any.
func (p *proxmox) take(name string) (answer, *string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onWrite != nil {
		p.onWrite()
	}
	p.writes, p.calls = append(p.writes, name), append(p.calls, name)
	for _, earlier := range p.tasks {
		assert.True(p.t, earlier.ended(), "%s was sent while the task of %s was running", name, earlier.id.Type)
	}
	if !assert.NotEmpty(p.t, p.script[name], "%s was sent more often than the script allows", name) {
		return answer{refusal: "not in the script"}, nil
	}
	next := p.script[name][0]
	p.script[name] = p.script[name][1:]
	if next.exit == "" {
		return next, nil
	}
	id := pve.UPID{Node: node, PID: int64(1000 + len(p.tasks)), PStart: 1, Start: time.Now().Unix(), Type: name, ID: strconv.Itoa(vmid), Caller: caller}
	p.tasks = append(p.tasks, &task{answer: next, id: id})
	return next, new(id.String())
}

// refuse writes the reply by hand. Proxmox puts its error in the reason phrase, which net/http cannot set.
func (p *proxmox) refuse(w http.ResponseWriter, reason string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if !assert.NoError(p.t, err) {
		return
	}
	defer conn.Close()
	const body = `{"data":null}`
	fmt.Fprintf(conn, "HTTP/1.1 500 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", reason, len(body), body)
}

func (p *proxmox) readTask(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, r.PathValue("part"))
	at := slices.IndexFunc(p.tasks, func(k *task) bool { return k.id.String() == r.PathValue("id") })
	if at < 0 {
		http.Error(w, "no such task", http.StatusBadRequest)
		return
	}
	k := p.tasks[at]
	k.reads++
	status, log := k.id.Task(), []pve.LogLine{{N: 1, T: pve.NoContent}}
	status.Status = "running"
	if k.ended() {
		status.Status, status.ExitStatus, log[0].T = "stopped", k.exit, "TASK ERROR: "+k.exit
		if k.exit == "OK" {
			log[0].T = "TASK OK"
		}
	}
	if r.PathValue("part") == "log" {
		sendData(w, log)
	} else {
		sendData(w, status)
	}
}

func (p *proxmox) listTasks(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, "tasks")
	list := []pve.Task{}
	for _, k := range slices.Backward(p.tasks) {
		entry := k.id.Task()
		entry.Status = "RUNNING"
		if k.ended() {
			entry.Status, entry.EndTime = k.exit, time.Now().Unix()
		}
		if !k.ended() || r.FormValue("source") != "active" {
			list = append(list, entry)
		}
	}
	sendData(w, list)
}

func sendData[T any](w http.ResponseWriter, data T) {
	_ = json.NewEncoder(w).Encode(map[string]T{"data": data}) // It fails only if the engine has hung up.
}

func (p *proxmox) setOnWrite(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onWrite = f
}

// release lets the tasks end that have been held so far.
func (p *proxmox) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.tasks {
		k.held = false
	}
}

func (p *proxmox) writesSeen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

func (p *proxmox) callsSeen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}
