package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// pebble is Let's Encrypt's test authority, with a DNS server of its own.
type pebble struct {
	options ACME
	root    []byte
	log     *transcript
	// records holds a file for each TXT record.
	records string
}

// startPebble runs an authority that checks challenges at challengeAddr's port.
func startPebble(t *testing.T, challengeAddr string, lifetime time.Duration) pebble {
	t.Helper()
	program := testenv.Program(t, "pebble")
	own := newPair(t, time.Now())
	files, dir := own.write(t), t.TempDir()
	api, management := testenv.FreeAddr(t), testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(challengeAddr)
	config := fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q,
		"httpPort": %s, "tlsPort": %[5]s, "keyAlgorithm": "ecdsa", "profiles": {"default": {"validityPeriod": %.0f}}}}`,
		api, management, files.CertFile, files.KeyFile, port, lifetime.Seconds())

	p := pebble{log: &transcript{}, records: t.TempDir()}
	resolver := startDNS(t, p.records)
	p.options = ACME{
		Directory: "https://" + api + "/dir", CAFile: writeFile(t, filepath.Join(dir, "ca.pem"), own.root),
		Email: "ops@example.com", DNSResolvers: []string{resolver},
	}
	cmd := exec.Command(program, "-strict", "-config", writeFile(t, filepath.Join(dir, "pebble.json"), []byte(config)), "-dnsserver", resolver)
	cmd.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"}
	cmd.Stdout, cmd.Stderr = p.log, p.log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Log(p.log)
		}
	})

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(own.root)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	for _, url := range []string{p.options.Directory, "https://" + management + "/roots/0"} {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := client.Get(url)
			require.NoError(t, err)
			defer response.Body.Close()
			p.root, err = io.ReadAll(response.Body)
			require.NoError(t, err)
		}, patience, tick)
	}
	return p
}

func (p pebble) issued() int { return strings.Count(p.log.String(), "Issued certificate serial") }

// startDNS serves the zone "test.", in which every name is loopback. Pebble asks
// over TCP and certmagic over UDP.
func startDNS(t *testing.T, records string) string {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(request), request.Question[0]
		header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
		switch text, err := os.ReadFile(filepath.Join(records, question.Name)); {
		case question.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		case question.Qtype == dns.TypeSOA && question.Name == "test.":
			reply.Answer = []dns.RR{&dns.SOA{Hdr: header, Ns: "ns.test.", Mbox: "ops.test."}}
		case question.Qtype == dns.TypeTXT && err == nil:
			reply.Answer = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{string(text)}}}
		}
		_ = w.WriteMsg(reply)
	})
	tcp := listen(t)
	udp, err := net.ListenPacket("udp", tcp.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { udp.Close() })
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	return tcp.Addr().String()
}

// fakeCloudflare answers the four calls that a challenge makes, from memory.
type fakeCloudflare struct{ token, records string }

func (f fakeCloudflare) Do(r *http.Request) (*http.Response, error) {
	const record = `{"id": "r", "type": "TXT", "name": "_acme-challenge.cloudflare.test", "content": %q}`
	path := filepath.Join(f.records, "_acme-challenge.cloudflare.test.")
	text, _ := os.ReadFile(path)
	var result string
	var err error
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/client/v4/") {
	case "GET zones":
		result = `[{"id": "z", "name": "test"}]`
	case "POST zones/z/dns_records":
		var posted struct{ Content string }
		if err = json.NewDecoder(r.Body).Decode(&posted); err == nil {
			result, err = fmt.Sprintf(record, posted.Content), os.WriteFile(path, []byte(strings.Trim(posted.Content, `"`)), 0o600)
		}
	case "GET zones/z/dns_records":
		result = fmt.Sprintf("["+record+"]", `"`+string(text)+`"`)
	case "DELETE zones/z/dns_records/r":
		result, err = fmt.Sprintf(record, text), os.Remove(path)
	}
	w := httptest.NewRecorder()
	if result == "" || r.Header.Get("Authorization") != "Bearer "+f.token {
		w.WriteHeader(http.StatusForbidden)
	}
	fmt.Fprintf(w, `{"success": true, "result": %s}`, result)
	return w.Result(), err
}
