package conformance

import (
	"context"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

// These test the conformance test itself, always on the simulator.

// guarded returns a client whose guard stands in front of a simulator.
func guarded(t *testing.T, given map[string]string) (client, *guard) {
	t.Helper()
	s, err := readSettings(given)
	require.NoError(t, err)
	g := startGuard(t, s)
	return newClient(t.Context(), cluster{settings: s, node: "pve1"}, g.url(), g.certificate.Roots), g
}

func TestTheGuardPassesNoWriteOutsideTheRange(t *testing.T) {
	t.Parallel()
	sim, given := simulate(t, pvesim.Config{Journal: true})
	c, g := guarded(t, given)
	calls := []string{
		"DELETE nodes/pve1/qemu/6999",
		"DELETE nodes/pve1/qemu/7020/",
		"DELETE nodes/pve1/qemu/9000",
		"DELETE nodes/pve1/qemu/7000/../6999",
		"DELETE nodes/pve1/qemu/7000?purge=1",
		"DELETE nodes/pve1/storage/local-lvm/content/local-lvm:vm-6999-disk-0",
		"DELETE nodes/pve1/storage/local-lvm/content/local-lvm:base-9000-disk-0",
		"DELETE nodes/pve1/storage/local/content/local:iso/a.iso",
		"POST nodes/pve1/qemu/6999/status/start",
		"POST /api2/extjs/nodes/pve1/qemu/6999/status/start",
		"PUT nodes/pve1/qemu/9000/config description=a",
		"PUT nodes/pve1/qemu/7000/config scsi1=local-lvm:vm-6999-disk-0",
		"POST nodes/pve1/qemu/7000/move_disk disk=scsi0&target-vmid=6999",
		"POST nodes/pve1/qemu/6999/clone newid=7000",
		"POST nodes/pve1/qemu/9000/clone full=1",
		"POST nodes/pve1/qemu/9000/clone newid=7021",
		"POST nodes/pve1/qemu/9000/clone?newid=7021 newid=7000",
		"POST nodes/pve1/qemu/9000/clone name=a;newid=7021&newid=7000",
		`POST nodes/pve1/qemu/9000/clone {"newid":7021}`,
		"POST nodes/pve1/qemu vmid=7021",
		"POST nodes/pve1/stopall",
		"PUT cluster/options next-id=lower=7000",
	}
	for _, call := range calls {
		parts := append(strings.Fields(call), "")
		assert.Equal(t, "403 refused by the conformance test's guard", c.do(parts[0], parts[1], parts[2]).Error(), call)
	}
	require.Empty(t, sim.Writes())

	require.Equal(t, "OK", c.result(c.clone(7019, "")))
	passed := g.close()
	require.Len(t, passed.refused, len(calls))
	require.Equal(t, []int{7019}, passed.newIDs)
	require.Len(t, passed.tasks, 1)
}

func TestPvegatesOwnCallsMeetTheGuardToo(t *testing.T) {
	t.Parallel()
	sim, given := simulate(t, pvesim.Config{})
	c, g := guarded(t, given)
	through := startPvegate(t.Context(), t, c.cluster, g)
	require.Contains(t, through.result(through.destroy(neighbourBelow)), "refused by the conformance test's guard")
	requireUntouched(t, sim)
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	good := map[string]string{"URL": "https://127.0.0.1:8006", "TOKEN": "a@pve!b=c", "TEMPLATE": "9000", "IDS": "7000-7019"}
	_, err := readSettings(good)
	require.NoError(t, err)
	for _, setting := range []string{
		"URL=", "URL=pve1", "URL=http://127.0.0.1:8006", "TOKEN=", "TOKEN=secret", "TEMPLATE=ubuntu", "CA=doc.go", "CA=missing.pem",
		"IDS=", "IDS=7000", "IDS=7000-7018", "IDS=7019-7000", "IDS=700-7019", "IDS=1-20", "IDS=8990-9009",
	} {
		name, value, _ := strings.Cut(setting, "=")
		given := maps.Clone(good)
		given[name] = value
		_, err := readSettings(given)
		assert.ErrorContains(t, err, "CONFORMANCE_"+name, setting)
	}
}

// asAUser returns the command with which a user would run one check, and its output.
func asAUser(t *testing.T, given map[string]string, check string) (*exec.Cmd, *watchedOutput) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^TestConformance$/"+check)
	for name, value := range given {
		cmd.Env = append(cmd.Env, "CONFORMANCE_"+name+"="+value)
	}
	output := &watchedOutput{}
	output.cleaning, output.seen = context.WithCancel(t.Context())
	cmd.Stdout, cmd.Stderr = output, output
	return cmd, output
}

// watchedOutput ends the context cleaning when the test says that it has been cut short.
type watchedOutput struct {
	testenv.Log
	cleaning context.Context
	seen     context.CancelFunc
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	n, err := w.Log.Write(p)
	if w.Count("cleaning up") > 0 {
		w.seen()
	}
	return n, err
}

func TestItRefusesToRun(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*testing.T, *pvesim.Sim, map[string]string){
		"not empty: guest 7019 exists": func(_ *testing.T, sim *pvesim.Sim, _ map[string]string) {
			sim.AddGuest(pvesim.Guest{VMID: 7019, Node: "pve2", Container: true})
		},
		"not empty: guest 7005 exists": func(_ *testing.T, sim *pvesim.Sim, _ map[string]string) {
			sim.AddGuest(pvesim.Guest{VMID: 7005})
			sim.Grant("conformance@pve", "/vms/7005", "NoAccess", false)
		},
		"not empty: pve2 has the volume local-lvm:vm-7003-disk-0": func(t *testing.T, sim *pvesim.Sim, _ map[string]string) {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, sim.URL()+"/api2/json/nodes/pve2/storage/local-lvm/content",
				strings.NewReader("vmid=7003&filename=vm-7003-disk-0&size=1G"))
			require.NoError(t, err)
			req.Header.Set("Authorization", sim.RootToken().Header())
			resp, err := sim.Client().Do(req)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
		},
		"lacks Datastore.Allocate on /storage/local-lvm": func(_ *testing.T, sim *pvesim.Sim, _ map[string]string) {
			sim.Grant("conformance@pve", "/storage", "PVEDatastoreUser", true)
		},
		"VM 6999 is not a template": func(_ *testing.T, _ *pvesim.Sim, given map[string]string) { given["TEMPLATE"] = "6999" },
		"is protected": func(_ *testing.T, sim *pvesim.Sim, _ map[string]string) {
			sim.SetOption(simTemplate, "protection", "1")
		},
		"unknown authority": func(_ *testing.T, _ *pvesim.Sim, given map[string]string) { delete(given, "CA") },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			sim, given := simulate(t, pvesim.Config{Journal: true})
			spoil(t, sim, given)
			before := len(sim.Writes())
			cmd, output := asAUser(t, given, "")
			require.Error(t, cmd.Run())
			require.Regexp(t, "will not run.*"+want, output.String())
			require.Len(t, sim.Writes(), before)
		})
	}
}

func TestItCleansUpAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"direct", "through"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			sim, given := simulate(t, pvesim.Config{})
			release := sim.HoldCopies(simStorage)
			cmd, output := asAUser(t, given, "^ten_clones/"+side)
			require.NoError(t, cmd.Start())
			ended := make(chan error, 1)
			go func() {
				ended <- cmd.Wait()
				output.seen()
			}()
			require.NoError(t, sim.WaitFor(output.cleaning, func() bool { return sim.StorageStats("pve1", simStorage).Copies > 0 }), output)

			require.NoError(t, cmd.Process.Signal(os.Interrupt))
			<-output.cleaning.Done()
			release()
			require.Error(t, <-ended)
			require.Contains(t, output.String(), "the test was cut short")
			requireUntouched(t, sim)
		})
	}
}

func TestItCleansUpAfterAFailedCheck(t *testing.T) {
	t.Parallel()
	sim, given := simulate(t, pvesim.Config{})
	// The check ends with its VM running.
	sim.Inject(pvesim.RouteDestroy, 1, pvesim.Fault{Status: http.StatusInternalServerError, Reason: "a new wording"})
	cmd, output := asAUser(t, given, "^a_destroy_of_a_running_VM/direct")
	require.Error(t, cmd.Run())
	require.Contains(t, output.String(), "WRONG: refused: 500 a new wording")
	requireUntouched(t, sim)
}

func TestTheCleanUpFreesAStrayDisk(t *testing.T) {
	t.Parallel()
	sim, given := simulate(t, pvesim.Config{})
	c, g := guarded(t, given)
	require.Equal(t, "OK", c.result(c.clone(7000, "")))
	release := sim.HoldLock("pve1", simStorage)
	require.Equal(t, "OK", c.result(c.destroy(7000)))
	release()
	require.Len(t, sim.Orphans(), 1)

	fresh, _ := guarded(t, given)
	require.NoError(t, fresh.cleanUp(g.close()))
	requireUntouched(t, sim)
}

func TestTheCleanUpLeavesGuestsThatOthersHaveMadeInTheRange(t *testing.T) {
	t.Parallel()
	sim, given := simulate(t, pvesim.Config{})
	c, g := guarded(t, given)
	sim.AddGuest(pvesim.Guest{VMID: 7000, Name: "theirs"})
	sim.AddGuest(pvesim.Guest{VMID: 7001, Name: guestName})
	require.Contains(t, c.result(c.clone(7000, "")), "already exists")

	fresh, _ := guarded(t, given)
	require.ErrorContains(t, fresh.cleanUp(g.close()), `guest 7000 is left, because it is named "theirs"`)
	for _, id := range []int{7000, 7001} {
		_, there := sim.Guest(id)
		require.True(t, there, id)
	}
}
