package cli

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func messagesCommand() *cobra.Command {
	cmd := listMessages("messages", "List or give up the timers and sends that are due and have not run")
	cmd.AddCommand(
		listMessages("list", "List waiting messages, with the reason for each"),
		command("give-up ID", "Make a dead letter of a waiting message", cobra.MatchAll(cobra.ExactArgs(1), notEmpty), giveUp))
	return cmd
}

func listMessages(use, short string) *cobra.Command {
	var typ, id, reason string
	var limit uint
	var delayed bool
	cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		messages, err := pages(c, limit, func(cursor *string, size int) ([]admin.Message, *string, error) {
			params := &admin.ListMessagesParams{
				Cursor: cursor, Limit: &size, Type: optional(typ), ID: optional(id), Reason: optional(admin.MessageReason(reason)), Delayed: optional(delayed),
			}
			page, err := read[admin.MessageList](c.admin.ListMessages(ctx, params)) //nolint:bodyclose // read closes it
			return page.Messages, page.Cursor, err
		})
		if err != nil {
			return err
		}
		rows := [][]any{{"ID", "SINCE", "FROM", "TO", "METHOD", "REASON", "FAILURES"}}
		for _, m := range messages {
			why := string(m.Reason)
			if delayed && m.Since.After(time.Now()) {
				why += " (delayed)"
			}
			if orZero(m.Paused) {
				why += " (paused)"
			}
			rows = append(rows, []any{m.ID, m.Since.Format(time.RFC3339), origin(m.From, m.Timer), spell(m.To), m.Method, why, m.Failures})
		}
		c.show(admin.MessageList{Messages: messages}, rows...)
		return nil
	})
	cmd.Flags().StringVar(&typ, "type", "", "only messages from or to this type, singleton or service")
	cmd.Flags().StringVar(&id, "id", "", "only messages from or to this id")
	cmd.Flags().StringVar(&reason, "reason", "", "only those that are queued, retrying, no_type or no_method")
	cmd.Flags().BoolVar(&delayed, "delayed", false, "also the sends that are not due yet, with their time as SINCE")
	cmd.Flags().UintVar(&limit, "limit", 100, "the most to list; 0 for all")
	return cmd
}

func spell(a admin.Address) string { return strings.TrimSpace(a.Type + " " + a.ID) }

// origin is a message's sender, or its timer.
func origin(from admin.Address, timer *string) string {
	if timer != nil {
		return "(timer " + *timer + ")"
	}
	return spell(from)
}

func giveUp(ctx context.Context, c *conn, args []string) error {
	if _, err := read[json.RawMessage](c.admin.GiveUpMessage(ctx, args[0])); err != nil { //nolint:bodyclose // read closes it
		return err
	}
	c.show(map[string]string{"action": "give-up", "id": args[0]}, []any{"It is now a dead letter."})
	return nil
}
