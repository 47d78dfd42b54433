// Package doctor judges whether a Redis and its workers are fit to run a cluster.
// A worker applies its rules of eviction and persistence before it joins, and
// "shardkeel doctor" applies them all.
package doctor

import (
	"cmp"
	"fmt"
	"strings"
)

// Level is how much a finding matters.
type Level string

// The levels. Only Fail stops a worker's start, or fails the command.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the outcome of one check.
type Finding struct {
	Level Level  `json:"level"`
	Check string `json:"check"`
	// Subject is the master or the worker that was checked.
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	// Fix is set unless the level is OK.
	Fix string `json:"fix,omitempty"`
}

// Err is the finding as an error if it is a failure, and otherwise nil.
func (f Finding) Err() error {
	if f.Level != Fail {
		return nil
	}
	return fmt.Errorf("%s: %s; %s", f.Subject, f.Detail, f.Fix)
}

// Report has the findings, those of one subject together.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Count is the number of findings at a level.
func (r Report) Count(level Level) (n int) {
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}

// String is the report for people.
func (r Report) String() string {
	var text strings.Builder
	subject := ""
	for _, f := range r.Findings {
		if f.Subject != subject {
			subject = f.Subject
			fmt.Fprintln(&text, subject)
		}
		fmt.Fprintf(&text, "  %-4s  %-11s  %s\n", f.Level, f.Check, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(&text, "%21sfix: %s\n", "", f.Fix)
		}
	}
	fmt.Fprintf(&text, "\n%d ok, %d to look at, %d failed\n", r.Count(OK), r.Count(Warn), r.Count(Fail))
	return text.String()
}

// verdict is a finding without its check and subject.
type verdict struct {
	level       Level
	detail, fix string
}

func ok(detail string) verdict        { return verdict{OK, detail, ""} }
func warn(detail, fix string) verdict { return verdict{Warn, detail, fix} }
func fail(detail, fix string) verdict { return verdict{Fail, detail, fix} }

func (v verdict) of(check, subject string) Finding {
	return Finding{Level: v.level, Check: check, Subject: subject, Detail: v.detail, Fix: v.fix}
}

func redisAt(address string) string { return "Redis " + cmp.Or(address, "master") }
