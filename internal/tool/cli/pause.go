package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// pausing is a pause or a resumption of types.
type pausing struct {
	action string
	one    operation
	every  func(*admin.Client, context.Context, ...admin.RequestEditorFn) (*http.Response, error)
	// effect is what holds afterwards.
	effect string

	typ string
	all bool
}

func pauseCommand() *cobra.Command {
	p := pausing{
		action: "pause", one: (*admin.Client).PauseType, every: (*admin.Client).PauseAllTypes,
		effect: `Timers, sends and runs wait until "shardkeel resume". Calls are still served.`,
	}
	cmd := command("pause {TYPE | WORKFLOW | --all}", "Hold back the timers, sends and runs of a type or a workflow", p.check, p.run)
	cmd.ValidArgsFunction = complete(pausableNames)
	p.addTo(cmd)
	return cmd
}

func resumeCommand() *cobra.Command {
	p := pausing{action: "resume", one: (*admin.Client).ResumeType, every: (*admin.Client).ResumeAllTypes, effect: "What fell due runs now."}
	cmd := command("resume {MEMBER | TYPE | WORKFLOW | --all}", "Let a drained worker own shards again, or a paused type or workflow go on", p.check, p.resume)
	cmd.Long = cmd.Short + ".\n\n" + aboutMember + "\nA name that fits both a member and a type means the member, and --type NAME the type."
	cmd.ValidArgsFunction = complete(func(ctx context.Context, c *conn, args []string) []string {
		return append(memberNames(ctx, c, args), pausableNames(ctx, c, args)...)
	})
	p.addTo(cmd)
	return cmd
}

func (p *pausing) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.all, "all", false, "every type and workflow that the cluster has now, and no member")
	cmd.Flags().StringVar(&p.typ, "type", "", "the type or the workflow, in place of the argument")
	// This fails only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("type", complete(pausableNames))
}

func (p *pausing) check(cmd *cobra.Command, args []string) error {
	names := slices.Clone(args)
	if cmd.Flags().Changed("type") {
		names = append(names, p.typ)
	}
	if p.all && len(names) != 0 || !p.all && len(names) != 1 {
		return errors.New("give one name, or else --all")
	}
	return notEmpty(cmd, names)
}

//nolint:bodyclose // read closes it
func (p *pausing) run(ctx context.Context, c *conn, args []string) (err error) {
	if len(args) > 0 {
		p.typ = args[0]
	}
	report, subject := map[string]any{"action": p.action}, p.typ
	if p.all {
		report["all"], subject = true, "every type"
		_, err = read[json.RawMessage](p.every(c.admin, ctx))
	} else {
		report["type"] = p.typ
		_, err = read[json.RawMessage](p.one(c.admin, ctx, p.typ))
	}
	if f := asFailure(err); f.exit == exitUnknown {
		f.advice = "It is safe to repeat."
	} else if f.code() == "unknown_type" {
		f.advice = `"shardkeel types" lists the types, and "shardkeel members" the workers, which "drain" empties. A service is not paused itself: pause the types that send to it.`
	}
	if err == nil {
		c.show(report, []any{fmt.Sprintf("Accepted: %s %s. %s", p.action, subject, p.effect)})
	}
	return err
}

// resume prefers a member to a type, so that a script which ends a drain never ends a pause.
func (p *pausing) resume(ctx context.Context, c *conn, args []string) error {
	if len(args) == 0 {
		return p.run(ctx, c, args)
	}
	list, err := c.members(ctx)
	if err != nil {
		return err
	}
	m, err := findMember(list.Members, args[0])
	if errors.Is(causeOf(err), errNoMember) {
		return p.run(ctx, c, args)
	} else if err != nil {
		return err
	}
	if err := c.steerMember(ctx, "resume", m, (*admin.Client).ResumeMember); err != nil {
		return err
	}
	types, _ := c.types(ctx) // only for the note
	if slices.ContainsFunc(types.Types, func(t admin.EntityType) bool { return t.Paused && (t.Name == args[0] || t.Name == flow.Type(args[0])) }) {
		c.note(fmt.Sprintf(`The type of that name stays paused; "shardkeel resume --type %s" lets it go on.`, args[0]))
	}
	return nil
}

// pausableNames has a workflow under its own name.
func pausableNames(ctx context.Context, c *conn, args []string) []string {
	names := typeNames(ctx, c, args)
	for i, typ := range names {
		if name, is := flow.Name(typ); is && !slices.Contains(names, name) {
			names[i] = name
		}
	}
	return names
}
