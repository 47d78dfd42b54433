package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// maxShown is how many characters of a payload a timeline has.
	maxShown = 120
	// maxRestarts is how often a history is read anew because its run has continued as new.
	maxRestarts = 5
)

func showRunCommand() *cobra.Command {
	cmd := command("show WORKFLOW ID", "Print a run's timeline, or with --json its whole history", workflowAndID, func(ctx context.Context, c *conn, args []string) error {
		h, err := c.history(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		c.show(h, summary(h)...)
		if !c.json {
			c.print("\n")
			c.show(nil, timeline(h)...)
		}
		return nil
	})
	cmd.Long = cmd.Short + ".\n\nThe history is what a test gives to the Replay of its workflow."
	return cmd
}

// history reads every page. A journal only grows, so the last page's status and open steps go with all the steps.
func (c *conn) history(ctx context.Context, workflow, id string) (*flow.History, error) {
	h, restarts := new(flow.History), 0
	for {
		params := &admin.GetRunParams{Cursor: optional(h.Cursor), Limit: new(maxPage)}
		page, err := read[flow.History](c.admin.GetRun(ctx, workflow, id, params)) //nolint:bodyclose // read closes it
		if p, ok := errors.AsType[*client.Problem](causeOf(err)); ok && p.Code == call.CodeInvalidRequest && h.Cursor != "" && restarts < maxRestarts {
			h, restarts = new(flow.History), restarts+1
			continue
		} else if err != nil {
			return nil, err
		}
		page.Steps = append(h.Steps, page.Steps...)
		if h = &page; h.Cursor == "" {
			return h, nil
		}
	}
}

// summary has a row for each fact that the run has.
func summary(h *flow.History) (rows [][]any) {
	add := func(name, value string) {
		for line := range strings.Lines(value) { // the cause of a panic has its stack
			rows = append(rows, []any{name, strings.TrimSpace(line)})
			name = ""
		}
	}
	status := h.Status.Status
	if h.Cancelling {
		status += ", and being cancelled"
	}
	add("Run", h.Workflow+" "+h.ID)
	add("Status", status)
	add("Started", stamp(h.StartedAt))
	add("Ended", stamp(h.EndedAt))
	add("Expires", stamp(h.ExpiresAt))
	add("Starter", h.Starter)
	add("Parent", h.Parent)
	add("Trace", h.TraceID)
	if h.Continued > 0 {
		add("Continued", fmt.Sprint(h.Continued, " times"))
	}
	add("Result", clip(h.Result))
	add("Problem", spellCause(h.Problem))
	add("Cause", h.Cause)
	if p := h.Parked; p != nil {
		add("Parked", p.Code+": "+p.Detail)
		add("At step", p.Step)
		add("--force overrules", p.Waiver)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Unread)) {
		add("Unread", fmt.Sprintf("%s (%d)", name, h.Unread[name]))
	}
	return rows
}

// timeline has the steps in the order in which they began, each with a row for each of its details.
func timeline(h *flow.History) [][]any {
	steps := slices.Concat(h.Steps, h.Open)
	slices.SortStableFunc(steps, func(a, b flow.Step) int { return a.N - b.N })
	rows := [][]any{{"AT", "STEP", "KIND", "TOOK", "ATTEMPTS", "DETAILS"}}
	for _, s := range steps {
		var took, attempts any = "", ""
		if s.Kind.IsStep() && s.EndedAt.IsZero() {
			took = "open"
		} else if s.Kind.IsStep() {
			took = s.EndedAt.Sub(s.BeganAt).Round(time.Millisecond)
		}
		if s.Attempts > 0 {
			attempts = s.Attempts
		}
		rows = append(rows, []any{"+" + s.BeganAt.Sub(h.StartedAt).Round(time.Millisecond).String(), s.Name, s.Kind, took, attempts, ""})
		for i, line := range details(&s) {
			if i > 0 {
				rows = append(rows, []any{" ", " ", " ", " ", " ", ""})
			}
			rows[len(rows)-1][5] = line
		}
	}
	return rows
}

func details(s *flow.Step) (lines []string) {
	add := func(name, value string) {
		if value != "" {
			lines = append(lines, name+" "+value)
		}
	}
	if s.Kind == flow.KindStart {
		add("input", clip(s.Result))
		return lines
	}
	add("undoes", s.Undoes)
	add("target", s.Target)
	add("input", clip(s.Input))
	if s.InputBytes > 0 {
		add("input", fmt.Sprint("of ", s.InputBytes, " bytes"))
	}
	for _, f := range s.Failures {
		add(fmt.Sprintf("attempt %d failed:", f.Attempt), f.Detail)
	}
	add("result", clip(s.Result))
	add("error", spellCause(s.Error))
	if s.EndedAt.IsZero() {
		add("due", stamp(s.DueAt))
	}
	return lines
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339)
}

func spellCause(c *call.Cause) string {
	if c == nil {
		return ""
	}
	return c.Code + ": " + c.Detail
}

func clip(payload json.RawMessage) string {
	text := strings.TrimSpace(string(payload))
	if short := fmt.Sprintf("%.*s", maxShown, text); short != text {
		return fmt.Sprintf("%s… (%d bytes)", short, len(text))
	}
	return text
}
