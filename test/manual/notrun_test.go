package manual

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	needsDocker     = "needs a Docker engine; test/packaging builds the image and runs the Compose file's services"
	needsKubernetes = "needs a cluster; test/packaging applies the manifests to an API server, and runs their containers"
	needsDebian     = "changes the machine; test/packaging does it in a copy of one"
)

// notRun gives the reason for each command, known by its beginning, that no test here can run.
var notRun = map[string]string{
	"docker compose up -d --wait":                   needsDocker,
	"docker compose exec -T pvegate pvegate backup": needsDocker,
	"docker compose cp pvegate:":                    needsDocker,
	"docker compose run --rm -T pvegate restore":    needsDocker,
	"docker buildx build":                           needsDocker,
	"kubectl -n capmox-system create":               needsKubernetes,
	"helm install pvegate deploy/chart":             needsKubernetes,
	"deploy/release":                                "takes minutes; test/packaging runs it",
	"kubectl apply -k deploy/kubernetes":            needsKubernetes,
	"TARGETS=linux/amd64 deploy/release":            "takes minutes; test/packaging runs it",
	"git pull && rm -rf dist":                       "needs a newer commit; test/released upgrades and rolls back",
	"apt install --allow-downgrades ./dist/":        needsDebian,
	"sudo apt install ./dist/":                      needsDebian,
	"sudo systemctl enable --now pvegate":           needsDebian,
	"journalctl -u pvegate":                         "needs a running systemd",
	"pveum ":                                        "runs on a Proxmox node; test/realclients runs the examples with just the privileges that it grants",
	"go test ":                                      "would run these tests from within themselves",
	"go run ./test/bench":                           "takes many minutes; test/bench has a short test of it",
	"BENCH_TOKEN=":                                  "needs a real Proxmox",
	"CONFORMANCE_URL=":                              "needs a real Proxmox; test/conformance runs itself with these variables against the simulator",
}

func reasonNotToRun(command string) string {
	for beginning, reason := range notRun {
		if strings.HasPrefix(command, beginning) {
			return reason
		}
	}
	return ""
}

func TestNoCommandIsSkippedWithoutAReason(t *testing.T) {
	var all []string
	for _, page := range pages(t) {
		for _, b := range blocks(read(t, checkout+page)) {
			if b.language != "go" || !strings.Contains(sections(t, design)["Govern another call"], b.text) {
				assert.Contains(t, []string{"sh", "text", "yaml", "hcl"}, b.language, "%s has a block of a kind that no test reads", page)
			}
			if b.language != "sh" {
				continue
			}
			for _, command := range b.commands() {
				all = append(all, command)
				if page != readme && page != operating {
					assert.NotEmpty(t, reasonNotToRun(command), "no test follows %s, so notRun must explain: %s", page, command)
				}
			}
		}
	}
	for beginning := range notRun {
		assert.True(t, slices.ContainsFunc(all, func(command string) bool { return strings.HasPrefix(command, beginning) }), "no page has %q any more", beginning)
	}
}
