package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const root = "../../../"

func scrape(t *testing.T, r *rig.Rig) string {
	reply := r.Caller(r.Sim.BlindToken(), "").At("http://" + r.Gates[0].AdminAddr().String()).Get("/metrics")
	require.True(t, reply.OK(), "%s", reply.Body)
	return string(reply.Body)
}

// afterWork has had a clone with a retry, a conflict, a reservation and a passed read.
func afterWork(t *testing.T) (*rig.Rig, string) {
	r := rig.Start(t, rig.Options{})
	client := r.Root(rig.Terraform)
	r.Sim.TimeOutAllocations("", 1)
	require.Equal(t, "OK", client.Run(client.Clone(500, "&name=payroll")))
	_ = client.Clone(500, "")
	_ = client.Get("cluster/nextid")
	_ = client.Get("version")
	return r, scrape(t, r)
}

func file(t *testing.T, name string) []byte {
	content, err := os.ReadFile(root + name)
	require.NoError(t, err)
	return content
}

func TestMetricsCountWhatHappenedAndNameNobody(t *testing.T) {
	r, metrics := afterWork(t)
	for _, sample := range []string{
		`decisions_total{decision="conflict"} 1`, `decisions_total{decision="retried"} 1`, `jobs_finished_total{outcome="done"} 1`,
		`job_run_seconds_count{call="qemu-clone"} 1`, `requests_total{code="2xx",handling="passed"} 1`,
		`requests_total{code="4xx",handling="answered"} 1`, `ids{state="reserved"} 1`, `store_up 1`,
		`upstream_up{upstream="` + r.Sim.URL() + `"} 1`, `lane_jobs{lane="pve1/local-lvm",state="queued"} 0`,
	} {
		require.Contains(t, metrics, "\npvegate_"+sample+"\n")
	}
	require.NotRegexp(t, "payroll|root@pam|"+r.Sim.RootToken().Secret, metrics)
}

func TestLaneLabelsAreBoundedWhateverClientsName(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		for i := range 300 {
			lanes := []job.Lane{{Node: "pve1", Storage: fmt.Sprint("s", i)}, {Node: "pve1", Storage: "\xff"}, {Guest: 100 + i}}
			job := job.Job{ID: fmt.Sprint(i), Steps: []job.Step{{Class: job.Bulk, Lanes: lanes}}}
			job.Waiting.NotBefore = tx.Now.Add(time.Hour)
			_, _ = tx.Admit(core.Application{Job: job})
		}
	}))
	metrics := scrape(t, r)
	require.Contains(t, metrics, `pvegate_jobs{state="queued"} 300`)
	require.Equal(t, 100, strings.Count(metrics, "\npvegate_lane_copy_cap{"))
}

func TestTheManualListsExactlyTheMetrics(t *testing.T) {
	_, metrics := afterWork(t)
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return found
	}
	require.ElementsMatch(t, names(`# TYPE (pvegate_\w+)`, metrics), names("`(pvegate_\\w+)`", string(file(t, "docs/reference.md"))))
}

type rule struct {
	Record string `yaml:"record"`
	Expr   string `yaml:"expr"`
}

type group struct {
	Name  string `yaml:"name"`
	Rules []rule `yaml:"rules"`
}

type ruleFile struct {
	Groups []group `yaml:"groups"`
}

// queries returns the expressions of the alerts and of the Grafana panels, as rules.
func queries(t *testing.T) []rule {
	var alerts ruleFile
	require.NoError(t, yaml.Unmarshal(file(t, "deploy/monitoring/alerts.yaml"), &alerts))
	var grafana struct{ Panels []struct{ Targets []rule } }
	require.NoError(t, json.Unmarshal(file(t, "deploy/monitoring/grafana.json"), &grafana))
	all := alerts.Groups[0].Rules
	require.NotEmpty(t, all)
	require.NotEmpty(t, grafana.Panels)
	for _, panel := range grafana.Panels {
		require.NotEmpty(t, panel.Targets)
		all = append(all, panel.Targets...)
	}
	variables := strings.NewReplacer("$job", "pvegate", "$__range", "1h", "$__rate_interval", "5m")
	for i := range all {
		all[i] = rule{fmt.Sprint("query_", i), variables.Replace(all[i].Expr)}
	}
	return all
}

var (
	selector = regexp.MustCompile(`(pvegate_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)[=!~]+"([^"]*)"`)
	grouping = regexp.MustCompile(`(?:by|without) \(([^)]*)\)`)
)

func TestAlertsAndPanelsUseOnlySeriesThatExist(t *testing.T) {
	_, metrics := afterWork(t)
	for _, query := range queries(t) {
		var used string
		for _, s := range selector.FindAllStringSubmatch(query.Expr, -1) {
			series := strings.Join(regexp.MustCompile(`(?m)^`+s[1]+`[{ ].*`).FindAllString(metrics, -1), "\n")
			require.NotEmpty(t, series, query.Expr)
			used += series
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					require.Contains(t, series+`job="pvegate"`, m[1]+`="`+value+`"`, query.Expr)
				}
			}
		}
		for _, g := range grouping.FindAllStringSubmatch(query.Expr, -1) {
			for label := range strings.SplitSeq(g[1], ", ") {
				require.Contains(t, used+"job=", label+"=", query.Expr)
			}
		}
	}
}

func TestPrometheusAcceptsTheMetricsAndQueriesAndFiresEachAlert(t *testing.T) {
	program := testenv.Program(t, "promtool")
	promtool := func(input string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	_, metrics := afterWork(t)
	promtool(metrics, "check", "metrics")

	content, err := yaml.Marshal(ruleFile{[]group{{"all", queries(t)}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "queries.yaml")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	promtool("", "check", "rules", path)
	promtool("", "test", "rules", "testdata/alerts_test.yaml")
}
