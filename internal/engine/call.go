package engine

import (
	"context"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Rules is what pvegate does with each call, and for each client.
type Rules struct {
	Routes []Route
	// Clients go into the policy. They are tried in order, and the last matches any.
	Clients []limits.Client
}

// Route is a call that pvegate does not simply pass through.
type Route struct {
	Method string
	// Path has {node}, {vmid} and {name} for one segment, and {name...} for the rest.
	Path   string
	Handle func(*Call) Result
	// Review, if set, may replace Proxmox's refusal of a call that Handle passed through.
	Review func(c *Call, status int, reason string) *pve.Reply
	// Kind is set if the call can become a job. Its caller has then been verified, and its body read, before Handle.
	Kind *Kind
	// Describe is set with Kind. It says what the call asks for, from its path and parameters alone.
	Describe func(*Call) job.Request
	// Corrects marks a list that Proxmox gets wrong while there are jobs.
	Corrects bool
	// Streams marks an upload. Only the file's name is read from its body, as the parameter "filename".
	Streams bool
}

// Result is a route's answer: a reply, a streamed reply or an error. If it is empty, the call passes through.
type Result struct {
	Reply  *pve.Reply
	Stream *pve.Stream
	Err    error
}

// Pass forwards the call to Proxmox unchanged.
var Pass Result

// Answer returns a result with the reply, or with the error if there is one.
func Answer(reply *pve.Reply, err error) Result {
	if err != nil {
		return Fail(err)
	}
	return Result{Reply: reply}
}

// Fail is the result with an error.
func Fail(err error) Result { return Result{Err: err} }

// List is the result with a list, which fill makes while it is being sent.
func (c *Call) List(fill func(*pve.ListWriter) error) Result {
	return Result{Stream: pve.List(c.Target.Format, fill)}
}

// Call is one request, read as Proxmox would read it.
type Call struct {
	Engine  *Engine
	Ctx     context.Context
	Arrived time.Time

	Method      string
	Target      pve.Call
	ContentType string
	Body        []byte
	Params      pve.Params
	AcceptsGzip bool
	// Guest, Item and Rest are what the route's path names. Item is a storage, a task or a snapshot.
	Guest      pve.Guest
	Item, Rest string

	Client limits.Client
	// Caller is who the credential claims to be. Call Verify before acting on it.
	Caller   string
	Verified bool
	Proxmox  pve.Client
	// Host is the client's address, and Conn names its connection across replicas.
	Host, Conn string

	// Offer is set once an ID has been looked for.
	Offer Offer
	// Advice is shown to people if Proxmox refuses the call in the way that the route expects.
	Advice *finding.Advice
	// GuestMissing is set if the node in the path was seen to lack the guest. Proxmox may say so only in a task.
	GuestMissing bool
	// Described is a write that has a route, as the history is to show it. IsJob means that it is there already, as a job.
	Described *job.Request
	IsJob     bool
	// Aside means that the call passes through because pvegate stands aside.
	Aside bool
	// Queued is called when a write begins to wait for jobs, and so should no longer count against the writes in progress.
	Queued func()
	// OnHangUp registers a function to run if the client closes its connection without making another call.
	OnHangUp func(then func())
	// OnTask, if set, is called with the task that a passed-through call started, before the client gets it.
	OnTask func(task string)
}

// Request is the call as pvegate sends it itself.
func (c *Call) Request() pve.Request {
	return pve.Request{Method: c.Method, Target: c.Target.Target(), ContentType: c.ContentType, Body: c.Body}
}

// Origin is the client's name and address. It roughly tells apart programs that use the same credential.
func (c *Call) Origin() string { return c.Client.Name + " " + c.Host }

// AskedFor begins the description of a write.
func (c *Call) AskedFor(kind string) job.Request {
	return job.Request{
		Kind: kind, Caller: c.Caller, Client: c.Client.Name, Origin: c.Origin(), Method: c.Method, Path: job.Clip(c.Target.ShownPath()),
		Node: c.Guest.Node, GuestType: c.Guest.Type, VMID: c.Guest.VMID,
	}
}

// ArrivedAt returns the store's time at which the call arrived.
func (c *Call) ArrivedAt() time.Time { return c.Engine.Ledger.Now().Add(-time.Since(c.Arrived)) }

// Verify returns nil if Proxmox accepts the caller for this method.
func (c *Call) Verify() error {
	err := c.Engine.Access.Verify(c.Ctx, c.Proxmox, c.Method != http.MethodGet)
	c.Verified = err == nil
	return err
}

// Allowed reports whether the caller has a privilege on an ACL path.
func (c *Call) Allowed(path, privilege string) (bool, error) {
	return c.Engine.Access.Allowed(c.Ctx, c.Proxmox, path, privilege)
}

// Read answers a question from this replica's copy of the records.
func Read[T any](c *Call, read func(core.View) T) T { return store.Read(c.Engine.Ledger, read) }

// ReadFresh is Read on the freshest records to be had without waiting for the store.
func ReadFresh[T any](c *Call, read func(core.View) T) T {
	_ = c.Engine.Ledger.Fresh(c.Ctx) // A stale copy is better than failing the call.
	return Read(c, read)
}
