package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
)

type findFlags struct {
	orderedFlags
	// A bound is nil unless it is given, since the empty string is a key like any other.
	from, to *string
	count    bool
}

func findCommand() *cobra.Command {
	var f findFlags
	cmd := command("find TYPE INDEX [PART=VALUE]...", "Query or count a public index", cobra.MatchAll(cobra.MinimumNArgs(2), notEmpty, f.check), f.run)
	cmd.Example = `  shardkeel find order open customer=ann --order desc --limit 10
  shardkeel find order open customer=ann --from 2030-01-01T00:00:00Z
  shardkeel find order open --count`
	cmd.ValidArgsFunction = complete(typeNames, indexNames)
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.Func("from", "the least `value` of the first part of the key that is not given", func(v string) error { f.from = &v; return nil })
	flags.Func("to", "the `value` before which that part ends", func(v string) error { f.to = &v; return nil })
	flags.BoolVar(&f.count, "count", false, "print only how many entries there are")
	return cmd
}

func (f *findFlags) check(cmd *cobra.Command, args []string) error {
	if flags := cmd.Flags(); f.count && (flags.Changed("order") || flags.Changed("limit") || flags.Changed("cursor")) {
		return errors.New("--count goes with none of --order, --limit and --cursor")
	}
	for _, arg := range args[2:] {
		// The gateway's own parameters begin with an underscore, and no part's name does.
		if name, _, ok := strings.Cut(arg, "="); !ok || name == "" || name[0] == '_' {
			return fmt.Errorf("%.80q is not PART=VALUE; give a key that has no named parts as key=VALUE", arg)
		}
	}
	return nil
}

//nolint:bodyclose // read closes it
func (f *findFlags) run(ctx context.Context, c *conn, args []string) error {
	var parts []client.RequestEditorFn
	for _, arg := range args[2:] {
		name, value, _ := strings.Cut(arg, "=")
		parts = append(parts, client.QueryList(name, value))
	}
	if f.count {
		counted, err := read[client.IndexCount](c.api.CountIndex(ctx, args[0], args[1], &client.CountIndexParams{From: f.from, To: f.to}, parts...))
		if err == nil {
			c.show(counted, []any{counted.Count})
		}
		return err
	}
	items, next, err := pagesFrom(optional(f.cursor), f.limit, func(cursor *string, size int) ([]client.IndexItem, *string, error) {
		params := &client.QueryIndexParams{From: f.from, To: f.to, Order: optional(client.IndexOrder(f.order)), Limit: &size, Cursor: cursor}
		page, err := read[client.IndexPage](c.api.QueryIndex(ctx, args[0], args[1], params, parts...))
		return page.Items, page.Cursor, err
	})
	if err != nil {
		return err
	}
	rows := [][]any{{"ID", "KEY", "VALUE"}}
	for _, item := range items {
		rows = append(rows, []any{item.ID, string(item.Key), string(item.Value)})
	}
	c.show(client.IndexPage{Items: items, Cursor: next}, rows...)
	c.noteCursor(next)
	return nil
}

func (c *conn) indexes(ctx context.Context, typ string) (admin.IndexList, error) {
	return read[admin.IndexList](c.admin.ListIndexes(ctx, &admin.ListIndexesParams{Type: optional(typ)})) //nolint:bodyclose // read closes it
}

func indexesCommand() *cobra.Command {
	var typ string
	cmd := command("indexes", "List the indexes, and how far each is built", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		list, err := c.indexes(ctx, typ)
		if err != nil {
			return err
		}
		rows := [][]any{{"TYPE", "NAME", "VERSION", "KEY", "PUBLIC", "SHARDS", "ENTRIES", "STATUS"}}
		for _, x := range list.Indexes {
			rows = append(rows, []any{x.Type, x.Name, x.Version, x.Key, x.Public, fmt.Sprintf("%d of %d", x.WholeShards, x.Shards), x.Entries, indexStatus(x)})
		}
		c.show(list, rows...)
		return nil
	})
	cmd.Flags().StringVar(&typ, "type", "", "only the indexes of this type")
	return cmd
}

func indexStatus(x admin.Index) string {
	switch {
	case x.Error != nil && x.FailedID != nil:
		return fmt.Sprintf("%s at %q: %s", x.Status, *x.FailedID, *x.Error)
	case x.Status == "waiting":
		return "waiting for workers that have it to take all shards"
	case x.Visited > 0:
		return fmt.Sprintf("%s (%d entities visited)", x.Status, x.Visited)
	}
	return string(x.Status)
}
