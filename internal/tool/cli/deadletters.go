package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func deadLettersCommand() *cobra.Command {
	cmd := listDeadLetters("dead-letters", "List, retry or discard the timers and sends that were given up")
	cmd.AddCommand(listDeadLetters("list", "List dead letters, newest first"))
	cmd.AddCommand(settlingCommands()...)
	return cmd
}

// letterFilter selects dead letters, for a listing or for an action in bulk.
type letterFilter struct{ typ, id, to, toID, method string }

var letterFilterFlags = []string{"type", "id", "to", "to-id", "method"}

func (f *letterFilter) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.typ, "type", "", "only those sent by this type or singleton")
	flags.StringVar(&f.id, "id", "", "only those sent by this id")
	flags.StringVar(&f.to, "to", "", "only those for this type, singleton or service")
	flags.StringVar(&f.toID, "to-id", "", "only those for this id")
	flags.StringVar(&f.method, "method", "", "only those for this method")
	// These fail only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("type", complete(typeNames))
	_ = cmd.RegisterFlagCompletionFunc("to", complete(typeNames))
}

// noteNoMatch keeps a misspelt filter from looking like good news.
func (f *letterFilter) noteNoMatch(c *conn) {
	var given []string
	for i, value := range []string{f.typ, f.id, f.to, f.toID, f.method} { // as in letterFilterFlags
		if value != "" {
			given = append(given, "--"+letterFilterFlags[i]+" "+value)
		}
	}
	if len(given) > 0 {
		c.note("No dead letter matches " + strings.Join(given, " ") + `. Check the spelling; "shardkeel dead-letters" lists them all.`)
	}
}

// advise gives the refusal of a filter its next step.
func (f *letterFilter) advise(err error) error {
	if refusal := asFailure(err); refusal.code() == "unknown_type" {
		refusal.advice = fmt.Sprintf(`--type names the sender. For a receiver, such as a service, give --to %s. %s`, f.typ, refusal.advice)
	}
	return err
}

// pager fetches the pages. All of them are held until they are printed, so inputs are kept only where they are wanted.
func (f *letterFilter) pager(ctx context.Context, c *conn, withInputs bool) func(*string, int) ([]admin.DeadLetter, *string, error) {
	return func(cursor *string, size int) ([]admin.DeadLetter, *string, error) {
		page, err := read[admin.DeadLetterList](c.admin.ListDeadLetters(ctx, &admin.ListDeadLettersParams{ //nolint:bodyclose // read closes it
			Cursor: cursor, Limit: &size, Type: optional(f.typ), ID: optional(f.id), To: optional(f.to), ToID: optional(f.toID), Method: optional(f.method),
		}))
		for i := 0; !withInputs && i < len(page.DeadLetters); i++ {
			page.DeadLetters[i].Input = nil
		}
		return page.DeadLetters, page.Cursor, f.advise(err)
	}
}

func listDeadLetters(use, short string) *cobra.Command {
	var filter letterFilter
	var limit uint
	cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		letters, err := pages(c, limit, filter.pager(ctx, c, c.json))
		if err != nil {
			return err
		}
		rows := [][]any{{"ID", "DIED", "FROM", "TO", "METHOD", "ATTEMPTS", "WORKER", "TRACE", "CAUSE"}}
		for _, d := range letters {
			cause := d.Cause.Code + ": " + firstLine(d.Cause.Detail, "--json")
			if d.Cause.Step != nil {
				cause = fmt.Sprintf("step %d: %s", *d.Cause.Step, cause)
			}
			if orZero(d.Replied) {
				cause = "(replied) " + cause
			}
			rows = append(rows, []any{
				d.ID, d.DiedAt.Format(time.RFC3339), origin(d.From, d.Timer), spell(d.To), d.Method, d.Attempts, orZero(d.Worker), orZero(d.TraceID), cause,
			})
		}
		c.show(admin.DeadLetterList{DeadLetters: letters}, rows...)
		if len(letters) == 0 {
			filter.noteNoMatch(c)
		}
		return nil
	})
	filter.addTo(cmd)
	cmd.Flags().UintVar(&limit, "limit", 100, "the most to list; 0 for all")
	return cmd
}
