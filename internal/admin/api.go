// Package admin serves the status API. Proxmox's login guards it on the main
// listener, and proof of the secret key on the admin listener.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/store"
)

// Root is where the API is, on both listeners.
const Root = "/pvegate/api/v1/"

const (
	defaultLimit = 100
	maxLimit     = 100_000
	// longAtOnce bounds the answers beyond the default limit that one listener has in memory.
	longAtOnce = 2
)

// API answers questions about a replica, and makes the few changes that a person may.
type API struct {
	status.Source
	// CatchUp, if set, waits until the history has all that this replica has seen.
	CatchUp func(context.Context)
	// searching lets one search read the archive at a time.
	searching chan struct{}
}

// New returns the API of a replica.
func New(source status.Source) *API {
	source.Countdown = new(status.Countdown)
	return &API{Source: source, searching: make(chan struct{}, 1)}
}

// A Login finds out who is asking. Its error is the answer.
type Login func(http.ResponseWriter, *http.Request) (status.Viewer, error)

// call is a request with its viewer.
type call struct {
	*http.Request
	viewer status.Viewer
}

// Host is what only the operator on a replica's own machine may ask for. No privilege in Proxmox earns a backup.
// A reload acts on one replica, which a load balancer would choose, and its errors quote that machine's files.
type Host struct {
	Reload func(context.Context) (string, error)
	Backup func(context.Context) ([]byte, error)
	// Variables are those of config.Settings.
	Variables []string
}

// OperatorHandler is Handler for the admin listener, which also has the calls of Host.
func (a *API) OperatorHandler(login Login, host Host) http.Handler {
	mux, in := a.Handler(login), newDoor(login)
	mux.Handle("GET "+Root+"variables", serve(in, func(call) ([]string, error) { return host.Variables, nil }))
	mux.Handle("POST "+Root+"reload", serve(in, func(c call) (status.Message, error) {
		said, err := host.Reload(c.Context())
		if err != nil {
			err = refuse(http.StatusUnprocessableEntity, "%s", err)
		}
		return status.Message{Message: said}, err
	}))
	var one sync.Mutex // Each backup is whole in memory.
	mux.Handle("GET "+Root+"backup", serve(in, func(c call) ([]byte, error) {
		one.Lock()
		defer one.Unlock()
		file, err := host.Backup(c.Context())
		if err != nil {
			err = refuse(http.StatusServiceUnavailable, "no backup was taken: %s", err)
		}
		return file, err
	}))
	return mux
}

// Handler serves everything under Root to those whom login lets in.
func (a *API) Handler(login Login) *http.ServeMux {
	mux := http.NewServeMux()
	in := newDoor(login)
	for pattern, handler := range map[string]http.Handler{
		"GET " + Root + "status":                 serve(in, a.status),
		"GET " + Root + "history":                serve(in, a.history),
		"GET " + Root + "report":                 serve(in, a.report),
		"GET " + Root + "jobs":                   serve(in, a.listJobs),
		"GET " + Root + "ids":                    serve(in, a.listIDs),
		"GET " + Root + "jobs/{job}":             serve(in, a.job),
		"POST " + Root + "jobs/{job}/cancel":     serve(in, a.cancel),
		"POST " + Root + "ids/{vmid}/release":    serve(in, a.release),
		"POST " + Root + "jobs/cancel":           serve(in, a.cancelMany),
		"POST " + Root + "ids/release":           serve(in, a.releaseMany),
		"POST " + Root + "findings/{id}/dismiss": serve(in, a.dismiss),
		"POST " + Root + "jobs/{job}/unpark":     serve(in, a.unpark),
		"POST " + Root + "unpark":                serve(in, a.unparkAll),
		"POST " + Root + "drain":                 serve(in, a.drain),
		"POST " + Root + "resume":                serve(in, a.resume),
		Root:                                     serve(in, unknown),
	} {
		mux.Handle(pattern, handler)
	}
	return mux
}

// door is one listener's way in.
type door struct {
	login Login
	// turns are for those who ask for a long list, and last until it has been read.
	turns *semaphore.Weighted
}

func newDoor(login Login) door { return door{login, semaphore.NewWeighted(longAtOnce)} }

func serve[T any](in door, handle func(call) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer T
		viewer, err := in.login(w, r)
		if limit, _ := (call{Request: r}).limit(); err == nil && limit > defaultLimit {
			if in.turns.Acquire(r.Context(), 1) != nil {
				return // The client has gone.
			}
			defer in.turns.Release(1)
		}
		if err == nil {
			answer, err = handle(call{r, viewer})
		}
		if err == nil {
			write(w, http.StatusOK, answer)
			return
		}
		refused, ok := errors.AsType[Refusal](err)
		if !ok { // Its text may name hosts.
			refused = Refusal{http.StatusServiceUnavailable, "Proxmox cannot be reached to check the login"}
			if errors.Is(err, store.ErrUnavailable) {
				refused.Message = store.ErrUnavailable.Error()
			}
		}
		write(w, refused.Status, status.Message{Message: refused.Message})
	})
}

// write sends bytes as a file, and any other answer as JSON.
func write(w http.ResponseWriter, code int, answer any) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if file, ok := answer.([]byte); ok {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(file)))
		_, _ = w.Write(file) // It fails only if the client has gone.
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the client has gone.
}

// Refusal is an error whose text is for the caller.
type Refusal struct {
	Status  int
	Message string
}

func (r Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return Refusal{status, fmt.Sprintf(format, args...)}
}

func unknown(c call) (status.Message, error) {
	return status.Message{}, refuse(http.StatusNotFound, "the status API has no such %s call", c.Method)
}

func (c call) limit() (int, error) {
	text := c.URL.Query().Get("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 0 || limit > maxLimit {
		return 0, refuse(http.StatusBadRequest, "limit must be a number from 0 to %d", maxLimit)
	}
	return limit, nil
}

func (a *API) status(c call) (status.Status, error) {
	limit, err := c.limit()
	if err != nil {
		return status.Status{}, err
	}
	stale := a.Ledger.Fresh(c.Context()) // The last state known is still worth showing.
	present := a.Status(c.viewer, limit)
	if stale != nil && present.Drain != nil {
		present.Drain.Safe = false
	}
	return present, nil
}
