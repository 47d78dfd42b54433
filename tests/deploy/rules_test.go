package deploy

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestTheRulesPassTheirTests(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", "--lint-fatal", rulesFile)
	promtool(t, "test", "rules", prometheusDir+"rules_test.yaml")
}

func TestPrometheusReadsItsConfigurations(t *testing.T) {
	t.Parallel()
	var config struct {
		Scrapes []object `yaml:"scrape_configs"`
	}
	must(t, yaml.Unmarshal([]byte(read(t, prometheusDir+"kubernetes.yaml")), &config))
	// Debian builds promtool without this kind of discovery.
	delete(config.Scrapes[0], "kubernetes_sd_configs")
	promtool(t, "check", "config", write(t, object{"scrape_configs": config.Scrapes}), "../../compose/prometheus.yaml")
}

func TestEveryAlertIsExplainedAndTested(t *testing.T) {
	t.Parallel()
	manual, tests := read(t, "../../docs/alerts.md"), read(t, prometheusDir+"rules_test.yaml")
	for _, r := range rules(t) {
		if r.Annotations["summary"] == "" || r.Annotations["description"] == "" {
			t.Errorf("%s does not say what has happened, or what to do", r.Alert)
		}
		if row := "| `" + strings.TrimPrefix(r.Alert, "Shardkeel") + "` | " + r.Labels["severity"] + " |"; !strings.Contains(manual, row) {
			t.Errorf("the manual lacks %s", row)
		}
		if !strings.Contains(tests, `labels: '{alertname="`+r.Alert+`"`) {
			t.Errorf("no test expects %s to fire", r.Alert)
		}
	}
}

func TestEveryDashboardQueryIsPromQL(t *testing.T) {
	t.Parallel()
	var groups []object
	for n, q := range dashboardQueries(t) {
		groups = append(groups, object{"name": fmt.Sprint(n, " ", q.name), "rules": []object{{"record": "panel", "expr": q.expr}}})
	}
	promtool(t, "check", "rules", "--lint=none", write(t, object{"groups": groups}))
}
