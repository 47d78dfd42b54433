package proc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
)

// maxOutput bounds the output kept of one process. Beyond it the older half goes.
const maxOutput = 8 << 20

const (
	raceStart = "WARNING: DATA RACE"
	maxRace   = 16 << 10
)

// log collects a process's output.
type log struct {
	mu   sync.Mutex
	text []byte
	race string // the first report, once it has been trimmed from text
}

func (l *log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, b...)
	if len(l.text) > maxOutput {
		l.race = l.firstRace()
		l.text = bytes.Clone(l.text[len(l.text)-maxOutput/2:])
	}
	return len(b), nil
}

func (l *log) firstRace() string {
	if at := bytes.Index(l.text, []byte(raceStart)); l.race == "" && at >= 0 {
		report, _, _ := bytes.Cut(l.text[at:min(at+maxRace, len(l.text))], []byte("\n======"))
		return string(report)
	}
	return l.race
}

// Output is what the process has written so far, to either stream.
func (p *Process) Output() string {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return string(p.log.text)
}

// Race is the first report of the race detector, or empty. The exit code would
// not tell: a killed process has none.
func (p *Process) Race() string {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return p.log.firstRace()
}

// Record is one line of a JSON log.
type Record map[string]any

// Text is the attribute's value, or empty where that is not a string.
func (r Record) Text(key string) string {
	s, _ := r[key].(string)
	return s
}

// Records returns the log lines with the message, oldest first.
func (p *Process) Records(msg string) []Record {
	var records []Record
	for line := range bytes.Lines([]byte(p.Output())) {
		var r Record
		if json.Unmarshal(line, &r) == nil && r.Text("msg") == msg {
			records = append(records, r)
		}
	}
	return records
}

// AwaitRecord waits for a log line with the message, and returns the latest.
// It gives up at once if the process ends without one.
func (p *Process) AwaitRecord(ctx context.Context, msg string) (Record, error) {
	var records []Record
	err := Until(ctx, func() error {
		exited := p.Exited() // Read first, so that its last words are not missed.
		records = p.Records(msg)
		if len(records) > 0 || exited {
			return nil
		}
		return fmt.Errorf("%s has not logged %q:\n%s", p.Name, msg, p.Tail(20))
	})
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%s exited with %d before it logged %q:\n%s", p.Name, p.ExitCode(), msg, p.Tail(20))
	}
	return records[len(records)-1], nil
}
