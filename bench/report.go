package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// comparison holds one scenario's samples, a pair for each round.
type comparison struct {
	scenario             scenario
	shardkeel, reference []sample
}

// ratios compares within each round, because a machine's speed drifts less
// between two neighbouring runs than over a whole benchmark.
func (c comparison) ratios() []float64 {
	ratios := make([]float64, len(c.shardkeel))
	for i := range ratios {
		ratios[i] = c.shardkeel[i].rate() / c.reference[i].rate()
	}
	return ratios
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianOf(samples []sample, figure func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	return median(values)
}

func table(results []comparison) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(w, "scenario\tshardkeel req/s\treference req/s\tratio (range)\tshardkeel p50, p99 ms\treference p50, p99 ms")
	for _, c := range results {
		ratios := c.ratios()
		_, _ = fmt.Fprintf(w, "%s\t%.0f\t%.0f\t%.2f (%.2f-%.2f)\t%.2f, %.2f\t%.2f, %.2f\n", c.scenario.title,
			medianOf(c.shardkeel, sample.rate), medianOf(c.reference, sample.rate),
			median(ratios), slices.Min(ratios), slices.Max(ratios),
			medianOf(c.shardkeel, sample.p50), medianOf(c.shardkeel, sample.p99),
			medianOf(c.reference, sample.p50), medianOf(c.reference, sample.p99))
	}
	_ = w.Flush()
	return text.String()
}

// machine describes the hardware and software, as far as the system tells.
func machine() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if runtime.GOOS == "darwin" {
		brand, _ := exec.Command("sysctl", "-n", "machdep.cpu.brand_string").Output()
		cpuinfo = append([]byte("model name: "), brand...)
	}
	redis, _ := exec.Command("redis-server", "--version").Output()
	return fmt.Sprintf("%d cores (%s), %s/%s, %s, Redis %s", runtime.NumCPU(), find(`model name\s*: (.+)`, cpuinfo),
		runtime.GOOS, runtime.GOARCH, runtime.Version(), find(`v=(\S+)`, redis))
}

func find(pattern string, text []byte) string {
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return strings.TrimSpace(string(match[1]))
	}
	return "unknown"
}
