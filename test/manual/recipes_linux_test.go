package manual

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// machine stands for one with the Debian package, whose pvegate has made VM 110 and reserved ID 111.
type machine struct {
	*reader
	cluster     cluster
	address, ca string
	ci          client
}

// A recipe's test adds what the recipe needs to the machine, follows it, and checks what its prose promises.
var recipes = map[string]func(m machine, follow func()){
	"Watch before you govern": func(m machine, follow func()) {
		follow()
		require.Equal(m.t, m.ci.nextID(), m.ci.nextID(), "Proxmox's own answer reserves nothing")
	},
	"See what is waiting": func(m machine, follow func()) {
		follow()
		require.Regexp(m.t, `111 .*reserved`, m.printed)
	},
	"Cancel jobs and free IDs": func(m machine, follow func()) {
		follow()
		require.Contains(m.t, m.printed, "111")
		require.Regexp(m.t, `111 .*reserved`, m.run("pvegate status"), "a dry run changes nothing")
	},
	"Add a team": func(m machine, follow func()) {
		follow()
		require.Equal(m.t, "2000", m.ci.clone())
		stranger := newClient(m.t, m.address, m.ca, m.cluster.RootToken())
		require.ErrorContains(m.t, stranger.cloneTo("2001"), "strict range")
	},
	"Check a config file": func(m machine, follow func()) {
		follow()
		m.add("broken.yaml", "queue-wiat: 1h")
		require.Contains(m.t, m.run("! pvegate config check broken.yaml"), "broken.yaml line 1")
	},
	"Get notified": func(m machine, follow func()) {
		heard := make(chan string, 10)
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			heard <- string(body)
		}))
		defer hook.Close()
		m.own = append(m.own, "https://hooks.example.com", hook.URL)
		follow()
		require.Len(m.t, heard, 1)
		require.Regexp(m.t, `"message":.*"title":|"title":.*"message":`, <-heard)
	},
	"Restart or stop": keepsItsData,
	"Upgrade and roll back": func(m machine, follow func()) {
		m.env = append(m.env, "PVEGATE_PORT=8016") // As under Compose, where clients use the port that is published.
		keepsItsData(m, follow)
		require.Contains(m.t, m.printed, `PROXMOX_URL: "https://`+m.host+`:8016"`)
	},
	"Back up and restore": func(m machine, follow func()) {
		keepsItsData(m, follow)
		require.Contains(m.t, sections(m.t, operating)["Back up and restore"], m.run("cd /var/lib/pvegate/ && printf %s secret*"))
	},
	"Move to Redis": func(m machine, follow func()) {
		redis := testenv.Redis(m.t, "--appendfsync", "always")
		m.own = append(m.own, "redis://redis.example.com:6379", redis.URL)
		keepsItsData(m, follow)
		require.Positive(m.t, redis.Do("dbsize").Val())
		require.NotContains(m.t, read(m.t, m.server.logFile), "is ignored")
	},
	"Add a second cluster": func(m machine, follow func()) {
		lab, address := newCluster(m.t), m.freeAddress()
		m.env = append(m.env, "PVEGATE_TLS_NAME="+m.host)
		m.own = append(m.own, "lab1", lab.address, ":8007", address, "127.0.0.1:9807", m.freeAddress())
		const asTheUnit = " --config /etc/pvegate/lab.yaml --data-dir /var/lib/pvegate-lab"
		m.instead["systemctl enable --now pvegate@lab"] = func() { m.serve("pvegate serve" + asTheUnit) }
		follow()
		newClient(m.t, address, m.run("pvegate cert"+asTheUnit), lab.token).clone()
		m.ci.clone()
		require.Len(m.t, lab.Created(), 1)
		require.Len(m.t, m.cluster.Created(), 2)
	},
	"Remove it": func(m machine, follow func()) {
		follow()
		require.Equal(m.t, m.ci.nextID(), m.ci.nextID(), "Proxmox's own answer reserves nothing")
	},
}

// keepsItsData checks that the CA, the reservation and the history outlast a recipe.
func keepsItsData(m machine, follow func()) {
	follow()
	vmid, err := strconv.Atoi(m.ci.clone())
	require.NoError(m.t, err)
	require.Greater(m.t, vmid, 111)
	require.Contains(m.t, m.run("pvegate history 110"), "qemu-clone")
}

func newMachine(t *testing.T) machine {
	_, path := freshClone(t)
	root := t.TempDir()
	m := machine{reader: newReader(t, root), cluster: newCluster(t)}
	m.env, m.address = append(m.env, path), m.freeAddress()
	m.own = []string{" /etc/", " " + root + "/etc/", "=/etc/", "=" + root + "/etc/", " /var/", " " + root + "/var/"}
	m.run("mkdir -p /var/backups")
	// The service would wait for the test's own client to go quiet before it stopped.
	m.add(root+"/etc/pvegate/pvegate.yaml", fmt.Sprintf(
		"upstream: %s\nupstream-fingerprint: %s\nlisten: %s\nadmin-listen: %s\ntls-name: %s\ndata-dir: %s/var/lib/pvegate\nstop-wait: 0\n",
		m.cluster.address, m.cluster.Node("pve1").Fingerprint(), m.address, m.freeAddress(), m.host, root))

	// These do to the program what the unit does. test/packaging tests the unit itself.
	start, stop := func() { m.serve("pvegate serve --config /etc/pvegate/pvegate.yaml") }, func() { m.server.stop() }
	m.instead = map[string]func(){
		"systemctl start pvegate": start, "systemctl stop pvegate": stop, "systemctl restart pvegate": func() { stop(); start() },
	}
	start()
	m.enter("export PVEGATE_CONFIG=/etc/pvegate/pvegate.yaml") // The commands look by themselves only in the real /etc.

	m.ca = m.run("pvegate cert")
	m.ci = newClient(t, m.address, m.ca, m.cluster.token)
	require.Equal(t, []string{"110", "111"}, []string{m.ci.clone(), m.ci.nextID()})
	return m
}

func TestTheRecipes(t *testing.T) {
	t.Parallel()
	all := sections(t, operating)
	require.Len(t, all, len(recipes))
	for name, text := range all {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, recipes, name, "each recipe needs a test")
			m := newMachine(t)
			recipes[name](m, func() { m.follow(text) })
		})
	}
}
