package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

func (c *conn) workflows(ctx context.Context) (admin.WorkflowList, error) {
	return read[admin.WorkflowList](c.admin.ListWorkflows(ctx)) //nolint:bodyclose // read closes it
}

func workflowsCommand() *cobra.Command {
	return command("workflows", "List the workflows, and count their runs", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		list, err := c.workflows(ctx)
		if err != nil {
			return err
		}
		head := []any{"NAME", "PUBLIC", "HOSTS"}
		for _, status := range flow.Statuses {
			head = append(head, strings.ToUpper(status))
		}
		rows := [][]any{append(head, "SIGNALS")}
		for _, w := range list.Workflows {
			row := []any{w.Name, w.Public, w.Hosts}
			for _, status := range flow.Statuses {
				if n, counted := w.Runs[status]; counted {
					row = append(row, n)
				} else {
					row = append(row, "")
				}
			}
			rows = append(rows, append(row, strings.Join(w.Signals, ", ")))
		}
		c.show(list, rows...)
		return nil
	})
}

// runFilter selects runs, for a listing or for an action in bulk.
type runFilter struct {
	status, code string
	older, newer time.Duration
}

var runFilterFlags = []string{"status", "code", "older-than", "newer-than"}

func (f *runFilter) addTo(cmd *cobra.Command, aboutStatus string) {
	flags := cmd.Flags()
	flags.StringVar(&f.status, "status", "", aboutStatus+": "+strings.Join(flow.Statuses, ", "))
	flags.StringVar(&f.code, "code", "", "only runs that have failed or are parked with this code")
	flags.DurationVar(&f.older, "older-than", 0, "only runs started more than this long ago, such as 36h")
	flags.DurationVar(&f.newer, "newer-than", 0, "only runs started at most this long ago")
	// This fails only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(flow.Statuses, cobra.ShellCompDirectiveNoFileComp))
}

// check refuses an empty filter, which a script's unset variable would give, and which would select more than was meant.
func (f *runFilter) check(cmd *cobra.Command, _ []string) error {
	switch given := cmd.Flags().Changed; {
	case given("status") && !slices.Contains(flow.Statuses, f.status):
		return fmt.Errorf("--status needs one of %s", strings.Join(flow.Statuses, ", "))
	case given("code") && f.code == "":
		return errors.New("--code is empty")
	case given("older-than") && f.older <= 0, given("newer-than") && f.newer <= 0:
		return errors.New("--older-than and --newer-than need a duration above zero, such as 36h")
	}
	return nil
}

// list returns up to limit runs, or all for 0.
func (f *runFilter) list(ctx context.Context, c *conn, workflow, order string, limit uint) ([]admin.Run, error) {
	params := admin.ListRunsParams{Status: optional(admin.RunStage(f.status)), Order: optional(admin.RowOrder(order))}
	if f.older > 0 {
		params.StartedBefore = new(time.Now().Add(-f.older).UTC())
	}
	if f.newer > 0 {
		params.StartedAfter = new(time.Now().Add(-f.newer).UTC())
	}
	return pages(c, limit, func(cursor *string, size int) ([]admin.Run, *string, error) {
		if f.code != "" {
			size = maxPage // the gateway does not filter by it, and few may have it
		}
		params.Cursor, params.Limit = cursor, &size
		page, err := read[admin.RunList](c.admin.ListRuns(ctx, workflow, &params)) //nolint:bodyclose // read closes it
		return slices.DeleteFunc(page.Runs, func(r admin.Run) bool { return f.code != "" && orZero(r.Code) != f.code }), page.Cursor, err
	})
}

func runsCommand() *cobra.Command {
	var filter runFilter
	var order string
	var limit uint
	args := cobra.MatchAll(cobra.ExactArgs(1), notEmpty, filter.check)
	cmd := command("runs WORKFLOW", "List a workflow's runs, by status and then by their start", args, func(ctx context.Context, c *conn, args []string) error {
		runs, err := filter.list(ctx, c, args[0], order, limit)
		if err != nil {
			return err
		}
		rows := [][]any{{"ID", "STATUS", "STARTED", "UPDATED", "CODE"}}
		for _, r := range runs {
			rows = append(rows, []any{r.ID, r.Status, r.StartedAt.Format(time.RFC3339), r.UpdatedAt.Format(time.RFC3339), orZero(r.Code)})
		}
		c.show(admin.RunList{Runs: runs}, rows...)
		return nil
	})
	filter.addTo(cmd, "only runs with this status")
	cmd.Flags().StringVar(&order, "order", "asc", "asc, or desc for the newest first")
	cmd.Flags().UintVar(&limit, "limit", 100, "the most to list; 0 for all")
	cmd.ValidArgsFunction = complete(workflowNames)
	return cmd
}
