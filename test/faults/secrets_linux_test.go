package faults

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)

// reveals reports whether data has the text, as it is or under any layers of base64.
func reveals(data []byte, text string) bool {
	if bytes.Contains(data, []byte(text)) {
		return true
	}
	for _, run := range base64Run.FindAll(data, -1) {
		if decoded, _ := base64.RawStdEncoding.DecodeString(string(run)); reveals(decoded, text) {
			return true
		}
	}
	return false
}

func TestRevealsSeesThroughBase64(t *testing.T) {
	t.Parallel()
	wrap := func(s string) string { return `{"request":"` + base64.StdEncoding.EncodeToString([]byte(s)) + `"}` }
	require.True(t, reveals([]byte(wrap(wrap("a=1&cipassword=hunter2"))), "hunter2"))
	require.False(t, reveals([]byte(wrap(wrap("a=1&cipassword=hunter3"))), "hunter2"))
}

func filesUnder(t *testing.T, dir string) []byte {
	var all []byte
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all = append(all, data...)
		return err
	}))
	return all
}

func TestNoSecretReachesTheStoreTheLogOrTheMetrics(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const redisPassword, guestPassword, badSecret = "redis-open-sesame", "guest-open-sesame", "mistyped-secret"
	for _, kind := range []string{"embedded", "redis"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			o := rig.Options{YAML: "{copies: [local-lvm=1], log-level: debug}"}
			var redis *testenv.RedisServer
			redisDir := t.TempDir()
			if kind == "redis" { // Its append-only file has every write, and its dump is made readable.
				redis = testenv.Redis(t, "--requirepass", redisPassword, "--dir", redisDir, "--rdbcompression", "no")
				o.RedisURL = "redis://:" + redisPassword + "@" + redis.Addr
			}
			f := realFleet(t, o)
			p := f.serve()
			var stored []byte
			readStore := func() {
				if redis != nil {
					require.NoError(t, redis.Do("save").Err())
				}
				stored = append(append(stored, filesUnder(t, f.DataDir)...), filesUnder(t, redisDir)...)
			}

			root := f.Root(rig.Capmox).At(p.URL)
			alice, session := login(t, f.Rig, p.URL, rig.Capmox)
			allocate, finish := f.Sim.HoldAllocations(""), f.Sim.HoldCopies("")
			running := alice.Data(alice.Clone(200, ""))
			create := "scsi0=local-lvm:1&name=in-the-clear&cipassword=" + guestPassword
			inBody := issued(t, root, root.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=201&"+create))
			inQuery := issued(t, root, root.Do(http.MethodPost, "nodes/pve1/qemu?vmid=202&"+create, ""))
			readStore()
			f.Sim.Inject(pvesim.RouteCreate, 1, pvesim.LoseReplyEOF)
			f.Sim.ExpireTickets()
			allocate()
			require.Equal(t, "OK", root.Wait(inBody))
			require.Equal(t, "OK", root.Wait(inQuery))
			alice, renewed := login(t, f.Rig, p.URL, rig.Capmox) // The job is stored again, with this ticket.
			alice.Status(running)
			readStore()
			finish()
			require.Equal(t, "OK", alice.Wait(running))
			require.Equal(t, "OK", root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu/200/config", "scsi1=local-lvm:1&cipassword="+guestPassword)))

			// A secret with a stray "=" after it reads as part of the token's name.
			for _, secret := range []string{badSecret, f.Sim.RootToken().Secret + "="} {
				bad := f.Caller(pvesim.Token{ID: f.Sim.RootToken().ID, Secret: secret}, rig.Capmox).At(p.URL)
				require.Equal(t, http.StatusUnauthorized, bad.Clone(300, "").Status)
			}
			f.Sim.Inject(pvesim.RoutePutConfig, 1, pvesim.LoseReplyEOF)
			require.False(t, root.Do(http.MethodPut, "nodes/pve1/qemu/200/config?cipassword="+guestPassword, "").OK())
			metrics := plainGet(t, f.Rig, p.Admin, "/metrics")
			require.Contains(t, string(metrics.Body), "pvegate_")
			readStore()
			if redis != nil {
				redis.Stop()
				p.await("the store is down", 1)
				redis.Start()
			}
			p.signal(syscall.SIGTERM)
			require.Zero(t, p.wait())

			require.True(t, reveals(stored, "in-the-clear"), "the store was not read")
			signature := func(s string) string { return s[strings.LastIndex(s, ":")+1:] }
			for _, secret := range []string{
				f.Sim.RootToken().Secret, signature(session["ticket"]), signature(session["CSRFPreventionToken"]),
				signature(renewed["ticket"]), signature(renewed["CSRFPreventionToken"]),
				alicePassword, guestPassword, badSecret, redisPassword, rig.Secret, "PRIVATE KEY",
			} {
				for place, data := range map[string][]byte{"store": stored, "log": []byte(p.log()), "metrics": metrics.Body} {
					require.False(t, reveals(data, secret) || reveals(data, url.QueryEscape(secret)), "the %s has %q", place, secret)
				}
			}
		})
	}
}
