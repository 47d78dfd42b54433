package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func failuresCommand() *cobra.Command {
	var typ string
	var limit int
	var full bool
	cmd := command("failures", "List the real errors of the handlers that have failed lately", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		limit = cmp.Or(limit, maxPage)
		list, err := read[admin.FailureList](c.admin.ListFailures(ctx, &admin.ListFailuresParams{Limit: &limit, Type: optional(typ)})) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		if c.json {
			c.show(list)
			return nil
		}
		for _, f := range list.Failures {
			c.showFailure(f, full)
		}
		switch n := len(list.Failures); {
		case n == 0 && typ != "":
			c.printEntry("No failure that the workers remember matches --type " + typ + ". Check the name, or leave the filter out.")
		case n == 0:
			c.print("The workers remember no failure.\n")
		case n == limit:
			c.note(fmt.Sprintf("There may be more; --limit lists up to %d.", maxPage))
		}
		if len(list.Unanswered) > 0 {
			c.note("These workers did not answer, so their failures are missing: " + strings.Join(list.Unanswered, ", ") + ".")
		}
		return nil
	})
	cmd.Flags().StringVar(&typ, "type", "", "only those of this type, singleton or service")
	cmd.Flags().IntVar(&limit, "limit", 20, "the most to list, the latest first, up to 1000; 0 for that many")
	cmd.Flags().BoolVar(&full, "full", false, "print every line of an error, such as a panic's stack")
	// This fails only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("type", complete(typeNames))
	return cmd
}

// showFailure gives the error a line of its own, since in a table it would begin beyond the edge of the screen.
func (c *conn) showFailure(f admin.Failure, full bool) {
	facts := []string{fmt.Sprint("attempt ", f.Attempt)}
	for _, fact := range [][2]string{
		{"worker", f.Worker},
		{"trace", f.TraceID},
		{"caller", orZero(f.Caller)},
		{"sender", orZero(f.Sender)},
		{"timer", orZero(f.Timer)},
		{"message", orZero(f.MessageID)},
	} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+fact[1])
		}
	}
	cause := firstLine(f.Error, "--full")
	if full {
		cause = f.Error
	}
	details := strings.Split(f.Code+": "+strings.TrimRight(cause, "\n"), "\n")
	for i := 1; i < len(details); i++ {
		// The bar keeps a line of the error from passing for one of ours.
		details[i] = "| " + strings.ReplaceAll(details[i], "\t", "    ")
	}
	c.printEntry(f.At.Format(time.RFC3339)+"  "+spell(f.To)+" "+f.Method, append(details, strings.Join(facts, ", "))...)
}
