package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// comparison holds one scenario's samples, a pair for each round.
type comparison struct {
	scenario             scenario
	shardkeel, reference []sample
	// peers holds the samples of each peer, if they ran.
	peers [][]sample
}

func (c comparison) ratios() []float64 { return ratiosOf(c.shardkeel, c.reference, sample.rate) }

// ratiosOf compares within each round, because a machine's speed drifts less
// between neighbouring runs than over a whole benchmark.
func ratiosOf(samples, against []sample, figure func(sample) float64) []float64 {
	ratios := make([]float64, len(samples))
	for i := range ratios {
		ratios[i] = figure(samples[i]) / figure(against[i])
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
	var rows [][]string
	for _, c := range results {
		rows = append(rows, []string{c.scenario.title, rateOf(c.shardkeel), rateOf(c.reference), ratioOf(c.ratios()), latencyOf(c.shardkeel), latencyOf(c.reference)})
	}
	return markdown([]string{"scenario", "Shardkeel, calls/s", "reference", "ratio (range)", "p50 and p99, ms", "the reference's"}, rows)
}

func peersTable(results []comparison, peers []*target) string {
	head, rows := []string{"ratio to the reference (range)"}, [][]string{{"Shardkeel"}}
	for _, p := range peers {
		rows = append(rows, []string{p.name})
	}
	for _, c := range results {
		head = append(head, c.scenario.title)
		for i, samples := range append([][]sample{c.shardkeel}, c.peers...) {
			rows[i] = append(rows[i], ratioOf(ratiosOf(samples, c.reference, sample.rate)))
		}
	}
	return markdown(head, rows)
}

func markdown(head []string, rows [][]string) string {
	lines := []string{"| " + strings.Join(head, " | ") + " |", strings.Repeat("|---", len(head)) + "|"}
	for _, row := range rows {
		lines = append(lines, "| "+strings.Join(row, " | ")+" |")
	}
	return strings.Join(lines, "\n") + "\n"
}

func rateOf(samples []sample) string {
	digits := strconv.FormatFloat(medianOf(samples, sample.rate), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func ratioOf(ratios []float64) string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func latencyOf(samples []sample) string {
	return fmt.Sprintf("%.2f, %.2f", medianOf(samples, sample.p50), medianOf(samples, sample.p99))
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
