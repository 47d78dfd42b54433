package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
)

func (c *conn) consumers(ctx context.Context) (admin.ConsumerList, error) {
	return read[admin.ConsumerList](c.admin.ListConsumers(ctx)) //nolint:bodyclose // read closes it
}

func consumerNames(ctx context.Context, c *conn, _ []string) (names []string) {
	list, _ := c.consumers(ctx)
	for _, consumer := range list.Consumers {
		names = append(names, consumer.Name)
	}
	return names
}

func consumersCommand() *cobra.Command {
	cmd := command("consumers", "List the consumers of change feeds, steer one, or wait for one", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		list, err := c.consumers(ctx)
		if err != nil {
			return err
		}
		rows := [][]any{{"NAME", "TYPES", "STATUS", "BEHIND", "KEPT", "LIVE SHARDS", "HOSTS", "ERROR"}}
		for _, x := range list.Consumers {
			rows = append(rows, []any{
				x.Name, strings.Join(x.Types, ","), x.Status, x.Behind, humanize.IBytes(uint64(x.KeptBytes)), fmt.Sprintf("%d of %d", x.ShardsLive, x.Shards), len(x.Hosts), x.Error,
			})
		}
		c.show(list, rows...)
		return nil
	})
	cmd.AddCommand(
		consumerCommand("pause", "Stop a consumer's batches, and keep its changes up to the retention", (*admin.Client).PauseConsumer),
		consumerCommand("resume", "Let a paused consumer go on", (*admin.Client).ResumeConsumer),
		consumerCommand("restart", "Have a consumer start again from a snapshot", (*admin.Client).RestartConsumer),
		consumerCommand("delete", "Remove a consumer that no worker hosts, or else those of its types that none takes", (*admin.Client).DeleteConsumer),
		awaitConsumerCommand())
	return cmd
}

func consumerCommand(name, short string, do operation) *cobra.Command {
	cmd := command(name+" CONSUMER", short, cobra.MatchAll(cobra.ExactArgs(1), notEmpty), func(ctx context.Context, c *conn, args []string) error {
		return c.operate(ctx, name, "consumer", args[0], do)
	})
	cmd.ValidArgsFunction = complete(consumerNames)
	return cmd
}

func awaitConsumerCommand() *cobra.Command {
	var timeout time.Duration
	const short = "Wait until a consumer has all that an entity has committed"
	cmd := command("wait CONSUMER {TYPE ID | SINGLETON}", short, cobra.MatchAll(cobra.RangeArgs(2, 3), notEmpty), func(ctx context.Context, c *conn, args []string) error {
		if timeout < 0 {
			return errNegativeTimeout
		}
		ask := func(ctx context.Context, prefer *string) (*http.Response, error) {
			if len(args) == 2 {
				return c.api.GetSingletonConsumed(ctx, args[1], args[0], &client.GetSingletonConsumedParams{Prefer: prefer})
			}
			return c.api.GetConsumed(ctx, args[1], args[2], args[0], &client.GetConsumedParams{Prefer: prefer})
		}
		raw, err := read[json.RawMessage](ask(ctx, nil)) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		return awaited{
			noun: "delivery of the entity's changes", advice: `"shardkeel consumers" shows how far behind it is, and why.`, ask: ask,
			going: func(status string) bool { return status == string(client.CommandStagePending) },
		}.await(ctx, c, raw, timeout)
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this time, such as 90s; 0 for never")
	cmd.ValidArgsFunction = complete(consumerNames, callableNames)
	return cmd
}
