package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func deadLettersCommand() *cobra.Command {
	cmd := listDeadLetters("dead-letters", "List, retry or discard the timers and sends that were given up")
	cmd.AddCommand(
		listDeadLetters("list", "List dead letters, newest first"),
		operationCommand("retry", "id", "Deliver a dead letter again", (*admin.Client).RetryDeadLetter),
		operationCommand("discard", "id", "Delete a dead letter", (*admin.Client).DiscardDeadLetter))
	return cmd
}

func listDeadLetters(use, short string) *cobra.Command {
	var typ string
	var limit uint
	cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		letters, err := pages(c, limit, func(cursor *string, size int) ([]admin.DeadLetter, *string, error) {
			params := &admin.ListDeadLettersParams{Cursor: cursor, Limit: &size, Type: optional(typ)}
			page, err := read[admin.DeadLetterList](c.admin.ListDeadLetters(ctx, params)) //nolint:bodyclose // read closes it
			for i := 0; !c.json && i < len(page.DeadLetters); i++ {
				page.DeadLetters[i].Input = nil // the table has none, and all pages are held until it is printed
			}
			return page.DeadLetters, page.Cursor, err
		})
		if err != nil {
			return err
		}
		rows := [][]any{{"ID", "DIED", "TO", "METHOD", "FAILURES", "CAUSE"}}
		for _, d := range letters {
			cause := d.Cause.Code + ": " + d.Cause.Detail
			if d.Cause.Step != nil {
				cause = fmt.Sprintf("step %d: %s", *d.Cause.Step, cause)
			}
			rows = append(rows, []any{d.ID, d.DiedAt.Format(time.RFC3339), spell(d.To), d.Method, d.Failures, cause})
		}
		c.show(admin.DeadLetterList{DeadLetters: letters}, rows...)
		return nil
	})
	cmd.Flags().StringVar(&typ, "type", "", "only the dead letters of this type")
	cmd.Flags().UintVar(&limit, "limit", 100, "the most to list; 0 for all")
	return cmd
}
