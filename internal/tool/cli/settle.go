package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

// settling is a command that retries or discards one dead letter, or all that pass a filter.
type settling struct {
	name, short, past string
	one               operation
	many              func(*admin.Client, context.Context, *admin.RetryDeadLettersParams, ...admin.RequestEditorFn) (*http.Response, error)
	// final says that it cannot be taken back, so that in bulk it needs --yes.
	final bool

	filter   letterFilter
	all, yes bool
}

func settlingCommands() []*cobra.Command {
	retry := settling{
		name: "retry", short: "Deliver dead letters again, the oldest first", past: "Retried",
		one: (*admin.Client).RetryDeadLetter, many: (*admin.Client).RetryDeadLetters,
	}
	discard := settling{
		name: "discard", short: "Delete dead letters", past: "Discarded", final: true, one: (*admin.Client).DiscardDeadLetter,
		many: func(c *admin.Client, ctx context.Context, params *admin.RetryDeadLettersParams, _ ...admin.RequestEditorFn) (*http.Response, error) {
			return c.DiscardDeadLetters(ctx, (*admin.DiscardDeadLettersParams)(params))
		},
	}
	return []*cobra.Command{retry.command(), discard.command()}
}

func (s *settling) command() *cobra.Command {
	cmd := command(s.name+" {ID | FILTER... | --all}", s.short, s.check, s.run)
	cmd.Example = "  shardkeel dead-letters " + s.name + " --to cards --method charge"
	s.filter.addTo(cmd)
	cmd.Flags().BoolVar(&s.all, "all", false, "every dead letter")
	if s.final {
		cmd.Example += " --yes"
		cmd.Flags().BoolVar(&s.yes, "yes", false, "with a filter or --all, go ahead; without this the letters are only counted")
	}
	return cmd
}

// check refuses an empty filter, which a script's unset variable would give, and which would select more than was meant.
func (s *settling) check(cmd *cobra.Command, args []string) error {
	for _, name := range letterFilterFlags {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	ways := len(args)
	if s.all {
		ways++
	}
	if slices.ContainsFunc(letterFilterFlags, cmd.Flags().Changed) {
		ways++
	}
	if ways != 1 {
		return errors.New("give one ID, or else filters such as --to and --method, or else --all")
	}
	return notEmpty(cmd, args)
}

func (s *settling) run(ctx context.Context, c *conn, args []string) error {
	switch {
	case len(args) == 1:
		return c.operate(ctx, s.name, "id", args[0], s.one)
	case s.final && !s.yes:
		return s.onlyCount(ctx, c)
	}
	return s.runInBulk(ctx, c)
}

func (s *settling) onlyCount(ctx context.Context, c *conn) error {
	letters, next, err := pagesFrom(nil, maxPage, s.filter.pager(ctx, c, false))
	if err != nil {
		return err
	} else if len(letters) == 0 {
		s.show(c, settled{Action: s.name})
		return nil
	}
	count := fmt.Sprint(len(letters))
	if next != nil {
		count = "at least " + count
	}
	return usage(fmt.Errorf("this would %s %s of the dead letters, which cannot be taken back", s.name, count),
		`"shardkeel dead-letters" lists them with the same filter. Add --yes to go ahead.`)
}

// settled is what became of an action on many dead letters.
type settled struct {
	Action  string `json:"action"`
	Done    int    `json:"done"`
	Replied int    `json:"replied"`
	More    bool   `json:"more"`
	Error   string `json:"error,omitempty"`
}

// runInBulk keeps to the first answer's time, so a letter that dies again is not met again.
func (s *settling) runInBulk(ctx context.Context, c *conn) error {
	f, report, exit := s.filter, settled{Action: s.name, More: true}, exitFailed
	params := admin.RetryDeadLettersParams{
		Type: optional(f.typ), ID: optional(f.id), To: optional(f.to), ToID: optional(f.toID), Method: optional(f.method), All: optional(s.all),
	}
	for report.More {
		round, err := read[admin.SettledLetters](s.many(c.patient, ctx, &params)) //nolint:bodyclose // read closes it
		if err != nil && report.Done == 0 {
			return f.advise(err)
		} else if err != nil {
			// The codes of a refusal would promise that nothing was changed.
			if report.Error = causeOf(err).Error(); ExitCode(err) == exitUnknown {
				exit = exitUnknown
			}
			break
		}
		params.Before = &round.Before
		report.Done += round.Done
		report.Replied = max(report.Replied, round.Replied) // they stay, so each round counts them again
		report.More, report.Error = round.More, orZero(round.Error)
		if round.Done == 0 {
			break
		} else if round.More {
			c.note(fmt.Sprintf("%s %d so far. %s", s.past, report.Done, report.Error))
		}
	}
	s.show(c, report)
	if report.More {
		return &failure{
			exit: exit, err: errors.New("some may be left: " + cmp.Or(report.Error, "the gateway has got no further in its time")),
			advice: `"shardkeel dead-letters" lists them with the same filter. Mend the cause, and repeat the command.`,
		}
	}
	return nil
}

func (s *settling) show(c *conn, report settled) {
	rows := [][]any{{fmt.Sprintf("%s %d of the dead letters.", s.past, report.Done)}}
	if report.Replied > 0 {
		rows = append(rows, []any{fmt.Sprintf("Skipped %d whose senders have had a reply; those can only be discarded.", report.Replied)})
	}
	c.show(report, rows...)
	if report.Done+report.Replied == 0 && !report.More {
		s.filter.noteNoMatch(c)
	}
}
