package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func topCommand() *cobra.Command {
	var limit int
	cmd := command("top", "Show the hottest entities, and what takes Redis's memory", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		if limit < 1 || limit > 100 {
			return usage(fmt.Errorf("--limit is %d", limit), "Give a number from 1 to 100.")
		}
		hot, err := read[admin.HotList](c.admin.ListHot(ctx, &admin.ListHotParams{Limit: &limit})) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		if !c.json {
			c.showHot(hot) // first, since it needs no Redis
		}
		memory, err := read[admin.Memory](c.admin.GetMemory(ctx, &admin.GetMemoryParams{Limit: &limit})) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		if c.json {
			c.show(map[string]any{"hot": hot, "memory": memory})
		} else {
			c.showMemory(memory)
		}
		return nil
	})
	cmd.Flags().IntVar(&limit, "limit", 10, "the most entities in each list, up to 100")
	return cmd
}

func (c *conn) showHot(hot admin.HotList) {
	rows := [][]any{{"HOTTEST", "ID", "CALLS/S"}}
	for _, e := range hot.Entities {
		rows = append(rows, []any{e.Type, e.ID, fmt.Sprintf("%.1f", e.CallsPerSecond)})
	}
	c.show(nil, rows...)
	if len(hot.Unanswered) > 0 {
		c.note("These workers did not answer, so their entities are missing: " + strings.Join(hot.Unanswered, ", ") + ".")
	}
}

func (c *conn) showMemory(m admin.Memory) {
	types, largest := [][]any{{"TYPE", "STORED", "KINDS"}}, [][]any{{"LARGEST", "ID", "STORED"}}
	for _, t := range m.Types {
		kinds := slices.Sorted(maps.Keys(t.Kinds))
		slices.SortStableFunc(kinds, func(a, b string) int { return cmp.Compare(t.Kinds[b], t.Kinds[a]) })
		for i, kind := range kinds {
			kinds[i] = strings.ReplaceAll(kind, "_", " ") + " " + readableSize(t.Kinds[kind])
		}
		types = append(types, []any{t.Type, readableSize(t.Bytes), strings.Join(kinds, ", ")})
	}
	for _, e := range m.Largest {
		largest = append(largest, []any{e.Type, e.ID, readableSize(e.Bytes)})
	}
	for _, rows := range [][][]any{largest, types} {
		c.print("\n")
		c.show(nil, rows...)
	}
	how := "The sizes are exact"
	if m.Sampled {
		how = fmt.Sprintf("The sizes are sampled, with %d of %d shards read whole", m.WholeShards, m.Shards)
	}
	summary := how + ", as of " + m.MeasuredAt.Format(time.RFC3339) + "."
	if m.RedisUsedBytes != nil {
		used := readableSize(*m.RedisUsedBytes)
		if m.RedisMaxBytes != nil {
			used += " of " + readableSize(*m.RedisMaxBytes)
		}
		summary += " With its overhead, Redis uses " + used + "."
	}
	c.print("\n" + summary + "\n")
}

func readableSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprint(bytes, " B")
	}
	size, units := float64(bytes)/1024, "KMGTPE"
	for size >= 1023.95 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
