package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/configuration.md")

func TestEverySettingIsExplained(t *testing.T) {
	unused := map[string]bool{}
	for name := range meanings {
		unused[Prefix+name] = true
	}
	for _, cfg := range []any{Client{}, Gateway{}, StockWorker{}, CLI{}} {
		help := Help(cfg)
		for _, s := range Settings(cfg) {
			delete(unused, s.Name)
			if s.Default == "" || s.Meaning == "" || !strings.Contains(help, s.Name+" (default: "+s.Default+")") {
				t.Errorf("%+v lacks a default, a meaning or a place in --help", s)
			}
		}
	}
	if len(unused) > 0 {
		t.Errorf("meanings of no setting: %v", unused)
	}
}

func TestConfigurationPageIsCurrent(t *testing.T) {
	const (
		path   = "../../../docs/configuration.md"
		marker = "<!-- The rest is generated: go test ./internal/process/config -update -->\n"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), marker)
	shared := Settings(Client{})
	want := prose + marker +
		table("Gateways, workers and Go clients", shared, nil) +
		table("Gateways", Settings(Gateway{}), shared) +
		table("Workers", Settings(Worker{}), shared) +
		table("The stock worker's remote types", Settings(Remote{}), nil) +
		table("The mirror into PostgreSQL", Settings(Postgres{}), nil) +
		table("The command line", Settings(CLI{}), nil)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/configuration.md is out of date; run: go test ./internal/process/config -update")
	}
}

func table(title string, settings, except []Setting) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n## %s\n\n| variable | default | meaning | allowed |\n|---|---|---|---|\n", title)
	for _, s := range settings {
		if slices.Contains(except, s) {
			continue
		}
		if !strings.Contains(s.Default, " ") {
			s.Default = "`" + s.Default + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", s.Name, s.Default, s.Meaning, s.Allowed)
	}
	return b.String()
}
