package engine

import (
	"sync"

	"github.com/pvegate/pvegate/internal/pve"
)

// mailboxes pass Proxmox's own reply to the handler that holds a job's client.
// Such a job always runs on the same replica, so the reply need not be stored.
type mailboxes struct {
	mu      sync.Mutex
	replies map[string]*pve.Reply
}

// Expect keeps the latest reply to a job until Collect is called.
func (d *Dispatcher) Expect(jobID string) {
	m := &d.mailboxes
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.replies == nil {
		m.replies = map[string]*pve.Reply{}
	}
	m.replies[jobID] = nil
}

// Collect returns that reply, or nil, and keeps no more.
func (d *Dispatcher) Collect(jobID string) *pve.Reply {
	m := &d.mailboxes
	m.mu.Lock()
	defer m.mu.Unlock()
	reply := m.replies[jobID]
	delete(m.replies, jobID)
	return reply
}

func (m *mailboxes) deliver(jobID string, reply *pve.Reply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, expected := m.replies[jobID]; expected {
		m.replies[jobID] = reply
	}
}
