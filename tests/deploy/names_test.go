package deploy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These read as much of PromQL as tells which names a query has. Whatever
// they do not know counts as a metric, and so fails the check.
var (
	labelList = regexp.MustCompile(`\b(by|on|without|ignoring) \(([^)]*)\)`)
	noName    = regexp.MustCompile(`\w+\(|\[[^]]*]`)
	keyword   = regexp.MustCompile(`^(and|or|unless|offset|sum|max|count|group|\d.*)$`)
	selector  = regexp.MustCompile(`([\w:]+)(?:\{([^}]*)})?`)
	matcher   = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"([^"]*)"`)
	shown     = regexp.MustCompile(`\$labels\.(\w+)|\{\{(\w+)}}`)
	word      = regexp.MustCompile(`\w+`)
)

// Prometheus adds these to what it scrapes.
var targetLabels = []string{"job", "instance", "shardkeel_cluster"}

// served has, for each metric, the values of each label.
type served map[string]map[string][]string

func (s served) add(page string) {
	for series := range samples(page) {
		name, labels, _ := strings.Cut(series, "{")
		if s[name] == nil {
			s[name] = map[string][]string{}
		}
		for _, m := range matcher.FindAllStringSubmatch(labels, -1) {
			s[name][m[1]] = append(s[name][m[1]], m[3])
		}
	}
}

// samples has the value of each series on a page of /metrics.
func samples(page string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(page) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			values[line[:at]] = strings.TrimSpace(line[at:])
		}
	}
	return values
}

// lacks returns the metrics, labels and values that the query names and nobody serves.
func (s served) lacks(q query) (faults []string) {
	var needed, kept []string
	for _, m := range labelList.FindAllStringSubmatch(q.expr, -1) {
		needed = append(needed, word.FindAllString(m[2], -1)...)
		if m[1] == "by" {
			kept = word.FindAllString(m[2], -1)
		}
	}
	for _, m := range shown.FindAllStringSubmatch(q.shown, -1) {
		needed = append(needed, m[1]+m[2])
		if kept != nil && !slices.Contains(kept, m[1]+m[2]) {
			faults = append(faults, "the result has no label "+m[1]+m[2])
		}
	}
	selectors := noName.ReplaceAllString(labelList.ReplaceAllString(q.expr, ""), " ")
	for _, m := range selector.FindAllStringSubmatch(selectors, -1) {
		name, labels := m[1], s[m[1]]
		if keyword.MatchString(name) {
			continue
		} else if labels == nil {
			faults = append(faults, "no metric "+name)
			continue
		}
		for _, label := range needed {
			if labels[label] == nil && !slices.Contains(targetLabels, label) {
				faults = append(faults, fmt.Sprintf("%s has no label %s", name, label))
			}
		}
		for _, match := range matcher.FindAllStringSubmatch(m[2], -1) {
			for value := range strings.SplitSeq(match[3], "|") {
				if !slices.Contains(labels[match[1]], value) && !slices.Contains(targetLabels, match[1]) {
					faults = append(faults, fmt.Sprintf("%s has no %s=%s", name, match[1], value))
				}
			}
		}
	}
	return faults
}

func TestTheCheckOfNamesCanFail(t *testing.T) {
	s := served{}
	s.add("# HELP calls Calls.\ncalls{code=\"ok\",type=\"a\"} 1\n")
	for q, want := range map[query]string{
		{expr: `sum by (job, type) (rate(calls{code="ok"}[5m] offset 1h)) > 0.5`, shown: "{{type}}"}: "",

		{expr: `calls or cals`}:                                          "no metric cals",
		{expr: `calls{code=~"ok|okay"}`}:                                 "calls has no code=okay",
		{expr: `calls{kode="ok"}`}:                                       "calls has no kode=ok",
		{expr: `sum by (typ) (calls)`}:                                   "calls has no label typ",
		{expr: `calls`, shown: "{{typ}}"}:                                "calls has no label typ",
		{expr: `sum by (type) (calls)`, shown: "At {{ $labels.code }}."}: "the result has no label code",
	} {
		if got := strings.Join(s.lacks(q), "; "); got != want {
			t.Errorf("%s: got %q, want %q", q.expr, got, want)
		}
	}
}
