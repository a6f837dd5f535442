package released

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	// pvegate holds Terraform's and karpenter's requests, and issues task IDs to capmox.
	terraform = "Go-http-client/1.1"
	karpenter = "Karpenter v1.0"
	capmox    = "go-proxmox/dev"

	person, password = "person@pve", "made-up password"

	statusAPI = "/pvegate/api/v1/"
)

// A client calls a replica, or Proxmox itself.
type client struct {
	site   *site
	base   string
	header http.Header
	http   *http.Client
}

type reply struct {
	code int
	// status is the code with Proxmox's error text, or why no reply came.
	status string
	body   []byte
}

// data returns the task ID or VMID in a success, or else "".
func (r reply) data() string {
	var envelope struct{ Data string }
	if r.code != http.StatusOK || json.Unmarshal(r.body, &envelope) != nil {
		return ""
	}
	return envelope.Data
}

// requireSameAuthority shows that whoever trusts one copy of the CA accepts what the other signs.
func requireSameAuthority(t *testing.T, earlier, later string) {
	t.Helper()
	var copies []*x509.Certificate
	for _, text := range []string{earlier, later} {
		block, _ := pem.Decode([]byte(text))
		require.NotNil(t, block)
		root, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		copies = append(copies, root)
	}
	require.Equal(t, copies[0].RawSubject, copies[1].RawSubject)
	require.Equal(t, copies[0].SubjectKeyId, copies[1].SubjectKeyId)
	require.NoError(t, copies[1].CheckSignatureFrom(copies[0]))
}

// client trusts the authority that `pvegate cert` prints. It checks the
// signature and not the dates, since a fixture's authority is as old as the fixture.
func (r *replica) client(token pvesim.Token, userAgent string) client {
	block, _ := pem.Decode([]byte(r.command("cert")))
	require.NotNil(r.site.t, block)
	authority, err := x509.ParseCertificate(block.Bytes)
	require.NoError(r.site.t, err)
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection:   func(c tls.ConnectionState) error { return c.PeerCertificates[0].CheckSignatureFrom(authority) },
	}}
	header := http.Header{"Authorization": {token.Header()}, "User-Agent": {userAgent}}
	return client{r.site, "https://" + r.listen, header, &http.Client{Transport: transport}}
}

// direct returns a client that goes round pvegate.
func (s *site) direct(token pvesim.Token) client {
	return client{s, s.URL(), http.Header{"Authorization": {token.Header()}}, s.Client()}
}

// login returns the same client with a person's ticket in place of its token.
func (c client) login() client {
	c.header = http.Header{"User-Agent": {c.header.Get("User-Agent")}}
	form := url.Values{"username": {person}, "password": {password}}
	session := decode[struct {
		Data struct{ Ticket, CSRFPreventionToken string }
	}](c.site, c.ok(http.MethodPost, "access/ticket", form.Encode()).body).Data
	c.header.Set("Cookie", "PVEAuthCookie="+session.Ticket)
	c.header.Set("CSRFPreventionToken", session.CSRFPreventionToken)
	return c
}

// do sends a form from any goroutine. A path with no leading slash is under /api2/json.
func (c client) do(method, path, form string) reply {
	if !strings.HasPrefix(path, "/") {
		path = "/api2/json/" + path
	}
	req, err := http.NewRequestWithContext(c.site.ctx, method, c.base+path, strings.NewReader(form))
	if err != nil {
		return reply{status: err.Error()}
	}
	req.Header = c.header.Clone()
	resp, err := c.http.Do(req)
	if err != nil {
		return reply{status: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{status: err.Error()}
	}
	return reply{resp.StatusCode, resp.Status, body}
}

// ok is do for a call that must succeed.
func (c client) ok(method, path, form string) reply {
	c.site.t.Helper()
	r := c.do(method, path, form)
	require.Equal(c.site.t, http.StatusOK, r.code, "%s %s: %s %s", method, path, r.status, r.body)
	return r
}

func decode[T any](s *site, data []byte) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal(data, &value), "%s", data)
	return value
}

func guestPath(vmid int) string { return fmt.Sprint("nodes/pve1/qemu/", vmid) }

func cloneForm(vmid int, storage string) string {
	return fmt.Sprintf("full=1&newid=%d&name=guest-%d&storage=%s", vmid, vmid, storage)
}

func (c client) tryClone(vmid int, storage string) reply {
	return c.do(http.MethodPost, guestPath(template)+"/clone", cloneForm(vmid, storage))
}

// clone returns the task ID of a clone that must be accepted.
func (c client) clone(vmid int, storage string) string {
	c.site.t.Helper()
	return c.ok(http.MethodPost, guestPath(template)+"/clone", cloneForm(vmid, storage)).data()
}

// cloneLater is for a clone whose client pvegate will hold.
func (c client) cloneLater(vmid int, storage string) <-chan reply {
	answer := make(chan reply, 1)
	go func() { answer <- c.tryClone(vmid, storage) }()
	return answer
}

func (c client) destroy(vmid int) string {
	c.site.t.Helper()
	return c.ok(http.MethodDelete, guestPath(vmid), "").data()
}

func taskPath(upid string) string {
	node, _, _ := strings.Cut(strings.TrimPrefix(upid, "UPID:"), ":")
	return "nodes/" + node + "/tasks/" + url.PathEscape(upid)
}

// exit returns the exit status in a task's status, which is empty while it runs.
func (r reply) exit() string {
	var envelope struct{ Data struct{ ExitStatus string } }
	_ = json.Unmarshal(r.body, &envelope) // Callers check the code.
	return envelope.Data.ExitStatus
}

// wait polls a task, as clients do, and returns its exit status.
func (c client) wait(upid string) (exit string) {
	c.site.t.Helper()
	c.site.poll("the end of "+upid, func() bool {
		exit = c.ok(http.MethodGet, taskPath(upid)+"/status", "").exit()
		return exit != ""
	})
	return exit
}

func (c client) taskLog(upid string) (lines []string) {
	c.site.t.Helper()
	body := c.ok(http.MethodGet, taskPath(upid)+"/log?limit=1000", "").body
	for _, line := range decode[struct{ Data []struct{ T string } }](c.site, body).Data {
		lines = append(lines, line.T)
	}
	return lines
}

// status is the part of the status API that must outlast a restart.
type status struct {
	Draining bool `json:"draining"`
	Totals   struct {
		Conflicts int `json:"conflicts_prevented"`
		Retries   int `json:"retries_hidden"`
	} `json:"totals"`
	Findings []struct {
		ID     string `json:"id"`
		Kind   string `json:"kind"`
		Caller string `json:"caller"`
		Title  string `json:"title"`
		Cure   string `json:"cure"`
	} `json:"findings"`
	Lanes []lane `json:"lanes"`
	IDs   []hold `json:"ids"`
	Jobs  []job  `json:"jobs"`
	// Recent has the jobs that have ended.
	Recent []job `json:"recent"`
}

type lane struct {
	Name       string  `json:"name"`
	CopyCap    int     `json:"copy_cap"`
	Allocation float64 `json:"allocation_seconds"`
}

type hold struct {
	VMID   int    `json:"vmid"`
	State  string `json:"state"`
	Caller string `json:"caller"`
}

type job struct {
	ID       string   `json:"id"`
	Call     string   `json:"call"`
	Caller   string   `json:"caller"`
	Client   string   `json:"client"`
	VMID     int      `json:"vmid"`
	Source   int      `json:"source"`
	Name     string   `json:"name"`
	State    string   `json:"state"`
	Parked   bool     `json:"parked,omitempty"`
	TaskID   string   `json:"task_id"`
	Attempts int      `json:"attempts"`
	Percent  float64  `json:"percent"`
	Exit     string   `json:"exit"`
	Cause    string   `json:"cause"`
	Orphans  []string `json:"orphans"`
}

func (c client) status() status {
	c.site.t.Helper()
	return decode[status](c.site, c.ok(http.MethodGet, statusAPI+"status", "").body)
}

func (c client) history(vmid int) []job {
	c.site.t.Helper()
	return decode[struct{ Jobs []job }](c.site, c.ok(http.MethodGet, fmt.Sprint(statusAPI, "history?q=", vmid), "").body).Jobs
}

// awaitJob returns a guest's unfinished job, once it is in that state.
func (c client) awaitJob(vmid int, state string) (found job) {
	c.site.t.Helper()
	c.site.poll(fmt.Sprintf("the job of guest %d %s", vmid, state), func() bool {
		for _, found = range c.status().Jobs {
			if found.VMID == vmid && found.State == state {
				return true
			}
		}
		return false
	})
	return found
}
