package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func heldCommand() *cobra.Command {
	var typ string
	var limit int
	cmd := command("held", "List the entities that transactions hold, longest first", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		limit = cmp.Or(limit, maxPage)
		list, err := read[admin.HeldList](c.admin.ListHeld(ctx, &admin.ListHeldParams{Limit: &limit, Type: optional(typ)})) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		rows := [][]any{{"TYPE", "ID", "SINCE", "AGE", "WAITS FOR"}}
		for _, h := range list.Held {
			rows = append(rows, []any{h.Type, h.ID, h.Since.Format(time.RFC3339), time.Duration(h.AgeMs) * time.Millisecond, spell(h.WaitsFor)})
		}
		c.show(list, rows...)
		if list.Total > len(list.Held) && !c.json {
			c.note(fmt.Sprintf("These are %d of %d; --limit lists up to %d.", len(list.Held), list.Total, maxPage))
		}
		return nil
	})
	cmd.Flags().StringVar(&typ, "type", "", "only those of this type or singleton")
	cmd.Flags().IntVar(&limit, "limit", 100, "the most to list, up to 1000; 0 for that many")
	// This fails only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("type", complete(typeNames))
	return cmd
}
