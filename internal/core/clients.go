package core

import (
	"strings"
	"time"
)

// Client is all that pvegate does differently for different programs.
type Client struct {
	Name string
	// Hold keeps a queued request open until it is sent. Otherwise the client
	// gets an issued task ID after AnswerAfter.
	Hold        bool
	AnswerAfter time.Duration
	// WriteWait is how long a config write may wait before it goes without a turn.
	WriteWait time.Duration
	// StoreWait is how long a call waits for a store that is down. Zero means for
	// as long as it could have been queued.
	StoreWait time.Duration
	// UsesReply means that after checking an ID it takes the number in the answer.
	UsesReply bool
	// Trusting means that it reads any status but 400, 401, 403, 500 and 501 as success.
	Trusting bool
	// Person means the web UI: it checks an ID at every keystroke, and goes first.
	Person bool

	agent string
}

// The names of clients that other code looks for.
const (
	GoProxmox = "go-proxmox"
	WebUI     = "web-ui"
)

var (
	clients = []Client{
		// Terraform and Packer set no timeout, and time a task from its reply.
		{agent: "Go-http-client", Name: "go", Hold: true, WriteWait: 20 * time.Second, StoreWait: 30 * time.Second, UsesReply: true},
		{agent: "Karpenter", Name: "karpenter", Hold: true, WriteWait: 20 * time.Second, StoreWait: 30 * time.Second, Trusting: true},
		{agent: "k8s-proxmox/", Name: "k8s-proxmox", Hold: true, WriteWait: 20 * time.Second, StoreWait: 30 * time.Second},
		// capmox has one worker, and any error leaves it with an unconfigured machine.
		{agent: "go-proxmox", Name: GoProxmox, AnswerAfter: 900 * time.Millisecond, WriteWait: 20 * time.Second, Trusting: true},
	}
	webUI = Client{Name: WebUI, AnswerAfter: 3 * time.Second, WriteWait: 15 * time.Second, StoreWait: 10 * time.Second, Person: true}
	// Ansible gives up after 5 s.
	otherClient = Client{Name: "other", AnswerAfter: 3 * time.Second, WriteWait: 2 * time.Second, StoreWait: 3 * time.Second}
)

// ClientFor recognises a program by its User-Agent, or by the web UI's format.
func ClientFor(userAgent string, uiFormat bool) Client {
	if uiFormat {
		return webUI
	}
	for _, client := range clients {
		if strings.HasPrefix(userAgent, client.agent) {
			return client
		}
	}
	return otherClient
}

// Override is what an operator has set for one user or token.
type Override struct {
	IDs Range
	// Answer is "hold", "task", or empty to go by the client.
	Answer      string
	AnswerAfter time.Duration
}

// With applies an operator's choice of how to answer.
func (c Client) With(o Override) Client {
	switch {
	case o.Answer == "hold":
		c.Hold, c.WriteWait = true, 20*time.Second
	case o.AnswerAfter > 0:
		c.Hold, c.AnswerAfter = false, o.AnswerAfter
	case o.Answer == "task" && c.Hold:
		c.Hold, c.AnswerAfter = false, otherClient.AnswerAfter
	}
	return c
}
