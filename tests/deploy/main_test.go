// Package deploy checks the alert rules and the dashboard: with promtool, and
// against what a running cluster serves. The Helm chart's tests are in deploy/check.
package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	prometheusDir = "../../deploy/prometheus/"
	rulesFile     = prometheusDir + "rules.yaml"
)

func TestMain(m *testing.M) { harness.Main(m) }

type rule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func rules(t *testing.T) (all []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	must(t, yaml.Unmarshal([]byte(read(t, rulesFile)), &file))
	for _, g := range file.Groups {
		all = append(all, g.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("there are no rules")
	}
	return all
}

// query is PromQL, with the text in which its result's labels are shown.
type query struct{ name, expr, shown string }

// dashboardQueries has the variables filled in as Grafana does at first.
func dashboardQueries(t *testing.T) (all []query) {
	t.Helper()
	type panel struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
		Panels  []panel // of a row that is folded
	}
	var dashboard panel
	must(t, json.Unmarshal([]byte(read(t, "../../deploy/grafana/shardkeel.json")), &dashboard))
	variables := strings.NewReplacer("$cluster", ".*", "$__rate_interval", "5m")
	for panels := dashboard.Panels; len(panels) > 0; panels = append(panels[1:], panels[0].Panels...) {
		for _, target := range panels[0].Targets {
			all = append(all, query{panels[0].Title, variables.Replace(target.Expr), target.LegendFormat})
		}
	}
	if len(all) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return all
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		redistest.Missing(t, "promtool is not on the PATH")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

type object = map[string]any

// write makes a file for promtool, whose YAML includes JSON.
func write(t *testing.T, content object) string {
	t.Helper()
	text, err := json.Marshal(content)
	must(t, err)
	name := filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(name, text, 0o600))
	return name
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
