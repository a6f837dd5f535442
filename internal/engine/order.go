package engine

import (
	"encoding/json"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// Order is the secret part of a job: what to send, and as whom.
type Order struct {
	Request    pve.Request    `json:"request"`
	Credential pve.Credential `json:"credential"`
	Address    string         `json:"address,omitempty"`
	Trace      Trace          `json:"trace,omitzero"`
}

// Trace says how to recognise the request's effect if its reply is lost, where
// the type and ID of its task are not enough.
type Trace struct {
	// Home is the node on which a clone ends up.
	Home string `json:"home,omitempty"`
	// Settings are those that a config write changes, with their values before.
	Settings map[string]string `json:"settings,omitempty"`
	// Storage and Volume name what an allocation makes.
	Storage string `json:"storage,omitempty"`
	Volume  string `json:"volume,omitempty"`
}

// Seal encrypts an order for one job.
func (d *Dispatcher) Seal(jobID string, order Order) []byte {
	plain, err := json.Marshal(order)
	if err != nil {
		panic(err) // An order is plain data.
	}
	return d.ledger.Seal(core.JobKey(jobID), plain)
}

// unseal opens a job's order, with a poller's credential if its own has expired.
func (d *Dispatcher) unseal(job *core.Job) (Order, error) {
	order, err := d.open(job.ID, job.Request)
	if err != nil || job.Watcher == nil {
		return order, err
	}
	watcher, err := d.open(job.ID, job.Watcher)
	order.Credential, order.Address = watcher.Credential, watcher.Address
	return order, err
}

func (d *Dispatcher) open(jobID string, sealed []byte) (Order, error) {
	var order Order
	plain, err := d.ledger.Unseal(core.JobKey(jobID), sealed)
	if err == nil {
		err = json.Unmarshal(plain, &order)
	}
	return order, err
}

func (d *Dispatcher) client(order Order) pve.Client {
	return pve.Client{Transport: d.transport, Credential: order.Credential, Address: order.Address}
}
