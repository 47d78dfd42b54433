package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func rowsCommand() *cobra.Command {
	var f orderedFlags
	cmd := command("rows {TYPE ID | SINGLETON} TABLE", "List the rows of a table", cobra.MatchAll(cobra.RangeArgs(2, 3), notEmpty), func(ctx context.Context, c *conn, args []string) error {
		found, next, err := pagesFrom(optional(f.cursor), f.limit, func(cursor *string, size int) ([]admin.Row, *string, error) {
			page, err := c.rows(ctx, args, &admin.ListRowsParams{Cursor: cursor, Limit: &size, Order: optional(admin.RowOrder(f.order))})
			return page.Rows, page.Cursor, err
		})
		if err != nil {
			return err
		}
		rows := [][]any{{"KEY", "EXPIRES", "VALUE"}}
		for _, row := range found {
			expires := ""
			if row.ExpiresAt != nil {
				expires = row.ExpiresAt.Format(time.RFC3339)
			}
			rows = append(rows, []any{string(row.Key), expires, string(row.Value)})
		}
		c.show(admin.RowList{Rows: found, Cursor: next}, rows...)
		c.noteCursor(next)
		return nil
	})
	cmd.Example = "  shardkeel rows wallet ann ledger --order desc --limit 10"
	cmd.ValidArgsFunction = complete(typeNames, tableNames, tableNames)
	f.addTo(cmd)
	return cmd
}

//nolint:bodyclose // read closes it
func (c *conn) rows(ctx context.Context, args []string, params *admin.ListRowsParams) (admin.RowList, error) {
	if len(args) == 2 {
		return read[admin.RowList](c.admin.ListSingletonRows(ctx, args[0], args[1], (*admin.ListSingletonRowsParams)(params)))
	}
	return read[admin.RowList](c.admin.ListRows(ctx, args[0], args[1], args[2], params))
}
