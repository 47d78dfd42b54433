package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// An action is an operator's request about the run with an id.
type action func(id string) (*http.Response, error)

// steering is a command that acts on one run, or on all that pass a filter.
type steering struct {
	name, short string
	// operands follow the id. There are least to most of them.
	operands    string
	least, most int
	// final says that it cannot be taken back, so that in bulk it needs --yes.
	final   bool
	prepare func(ctx context.Context, c *conn, workflow string, operands []string) (action, error)

	filter runFilter
	yes    bool
}

func steeringCommands() []*cobra.Command {
	simply := func(do func(*admin.Client, context.Context, string, string, ...admin.RequestEditorFn) (*http.Response, error)) func(context.Context, *conn, string, []string) (action, error) {
		return func(ctx context.Context, c *conn, workflow string, _ []string) (action, error) {
			return func(id string) (*http.Response, error) { return do(c.admin, ctx, workflow, id) }, nil
		}
	}
	return []*cobra.Command{
		signalCommand(), resumeRunCommand(),
		(&steering{name: "cancel", short: "Cancel a run, and have its undo steps run", prepare: simply((*admin.Client).CancelRun)}).command(),
		(&steering{name: "kill", short: "End a run and its children at once, and undo nothing", final: true, prepare: simply((*admin.Client).KillRun)}).command(),
		(&steering{name: "retry", short: "Run a failed run again from its failed step", prepare: simply((*admin.Client).RetryRun)}).command(),
	}
}

func resumeRunCommand() *cobra.Command {
	var force bool
	s := steering{name: "resume", short: "Let a parked run go on"}
	s.prepare = func(ctx context.Context, c *conn, workflow string, _ []string) (action, error) {
		return func(id string) (*http.Response, error) {
			return c.admin.ResumeRun(ctx, workflow, id, &admin.ResumeRunParams{Force: optional(force)})
		}, nil
	}
	cmd := s.command()
	cmd.Flags().BoolVar(&force, "force", false, "overrule the objection that it is parked with")
	return cmd
}

func signalCommand() *cobra.Command {
	var key string
	s := steering{name: "signal", short: "Give a run a signal", operands: " SIGNAL [JSON | @FILE | -]", least: 1, most: 2}
	s.prepare = func(ctx context.Context, c *conn, workflow string, operands []string) (action, error) {
		input, err := optionalInput(ctx, c, operands[1:])
		return func(id string) (*http.Response, error) {
			return c.admin.SignalRunWithBody(ctx, workflow, id, operands[0], &admin.SignalRunParams{IdempotencyKey: optional(key)}, mediaType, bytes.NewReader(input))
		}, err
	}
	cmd := s.command()
	cmd.Flags().StringVar(&key, "key", "", "an idempotency key, with which a repeat takes effect once for each run")
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error {
		if hasBadKey(cmd, key) {
			return errBadKey
		}
		return nil
	})
	cmd.ValidArgsFunction = complete(workflowNames, func(ctx context.Context, c *conn, args []string) []string {
		if s.filter.status == "" {
			return nil // this is the id
		}
		return signalNames(ctx, c, args)
	}, signalNames)
	return cmd
}

func (s *steering) command() *cobra.Command {
	cmd := command(s.name+" WORKFLOW {ID | --status STATUS}"+s.operands, s.short, cobra.MatchAll(s.filter.check, s.check, notEmpty), s.run)
	s.filter.addTo(cmd, "in place of an id, act on every run with this status")
	if s.final {
		cmd.Flags().BoolVar(&s.yes, "yes", false, "with --status, go ahead; without this the runs are only counted")
	}
	cmd.ValidArgsFunction = complete(workflowNames)
	return cmd
}

func (s *steering) check(cmd *cobra.Command, args []string) error {
	operands := len(args) - 1
	if s.filter.status == "" {
		operands--
	}
	switch {
	case s.filter.status == "" && slices.ContainsFunc(runFilterFlags, cmd.Flags().Changed):
		return errors.New("a filter needs --status, and then no ID")
	case operands < s.least || operands > s.most:
		return fmt.Errorf("give WORKFLOW ID%s, or --status in place of the ID", s.operands)
	}
	return nil
}

func (s *steering) run(ctx context.Context, c *conn, args []string) error {
	if s.filter.status != "" {
		return s.runInBulk(ctx, c, args[0], args[1:])
	}
	act, err := s.prepare(ctx, c, args[0], args[2:])
	if err != nil {
		return err
	}
	if _, err := read[json.RawMessage](act(args[1])); err != nil { //nolint:bodyclose // read closes it
		return err
	}
	c.show(map[string]string{"action": s.name, "workflow": args[0], "id": args[1]}, []any{"Accepted: " + s.name + " " + args[0] + " " + args[1]})
	return nil
}

// bulkReport is what became of an action on many runs.
type bulkReport struct {
	Action   string   `json:"action"`
	Workflow string   `json:"workflow"`
	Matched  int      `json:"matched"`
	Accepted []string `json:"accepted"`
	// Failed has the error of each id.
	Failed map[string]string `json:"failed"`
	// Skipped has the children, which a retry leaves to their parents.
	Skipped []string `json:"skipped,omitempty"`
}

// runInBulk lists all the runs before it acts on any, so one that comes back into the status is not met again.
func (s *steering) runInBulk(ctx context.Context, c *conn, workflow string, operands []string) error {
	act, err := s.prepare(ctx, c, workflow, operands)
	if err != nil {
		return err
	}
	runs, err := s.filter.list(ctx, c, workflow, "", 0)
	if err != nil {
		return err
	}
	// A run that continues as new may have been on two pages.
	seen := map[string]bool{}
	runs = slices.DeleteFunc(runs, func(r admin.Run) bool {
		again := seen[r.ID]
		seen[r.ID] = true
		return again
	})
	if s.final && !s.yes && len(runs) > 0 {
		return usage(fmt.Errorf("this would %s %d of the runs of %s, which cannot be taken back", s.name, len(runs), workflow),
			`"shardkeel runs" lists them with the same filter. Add --yes to go ahead.`)
	}
	report, exit := bulkReport{s.name, workflow, len(runs), []string{}, map[string]string{}, nil}, 0
	for _, r := range runs {
		if ctx.Err() != nil {
			exit = exitUnknown
			break
		}
		_, err := read[json.RawMessage](act(r.ID)) //nolint:bodyclose // read closes it
		if p, ok := errors.AsType[*client.Problem](causeOf(err)); ok && p.Code == flow.CodeHasParent {
			report.Skipped = append(report.Skipped, r.ID)
			c.note(r.ID + ": skipped, since " + p.Detail)
		} else if err != nil {
			report.Failed[r.ID], exit = causeOf(err).Error(), max(exit, ExitCode(err))
			c.note(r.ID + ": " + report.Failed[r.ID])
		} else {
			report.Accepted = append(report.Accepted, r.ID)
		}
	}
	c.show(report, []any{fmt.Sprintf("Accepted: %s for %d of %d runs of %s", s.name, len(report.Accepted), len(runs), workflow)})
	if exit != 0 {
		return &failure{exit: exit, err: fmt.Errorf("%d failed, and %d were not tried", len(report.Failed), len(runs)-len(report.Accepted)-len(report.Failed)-len(report.Skipped))}
	}
	return nil
}

// causeOf returns an error without its advice.
func causeOf(err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.err
	}
	return err
}
