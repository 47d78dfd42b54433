package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

func eraseCommand() *cobra.Command {
	var force, yes bool
	cmd := command("erase {TYPE ID | SINGLETON}", "Remove all the data of an entity or a singleton, for good", entityOrSingleton, func(ctx context.Context, c *conn, args []string) error {
		if yes {
			return erase(ctx, c, args, force)
		}
		what := "its state, rows, timers and dead letters, and the messages that wait for it"
		if force {
			what += ", and drop its undelivered sends"
		}
		return usage(fmt.Errorf("this would erase %s: %s, which cannot be taken back", strings.Join(args, " "), what),
			`"shardkeel get --stored" shows what is stored. Add --yes to go ahead.`)
	})
	cmd.Long = cmd.Short + ".\n\nIt waits up to 50 s for the end. An erasure that takes longer goes on by itself."
	cmd.Example = "  shardkeel erase tenant acme --yes"
	cmd.ValidArgsFunction = complete(typeNames)
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead; without this nothing is erased")
	cmd.Flags().BoolVar(&force, "force", false, "drop its undelivered sends to others, and list them")
	return cmd
}

//nolint:bodyclose // read closes it
func erase(ctx context.Context, c *conn, args []string, force bool) (err error) {
	// A misspelt id is erased as gladly as any. A look that fails otherwise, as for a scope, says nothing.
	_, look := c.stored(ctx, args)
	var erased admin.Erasure
	params := admin.EraseEntityParams{Force: optional(force), Prefer: new("return=representation")}
	if len(args) == 1 {
		erased, err = read[admin.Erasure](c.patient.EraseSingleton(ctx, args[0], (*admin.EraseSingletonParams)(&params)))
	} else {
		erased, err = read[admin.Erasure](c.patient.EraseEntity(ctx, args[0], args[1], &params))
	}
	if f := asFailure(err); f.exit == exitUnknown {
		f.advice = `An erasure that has begun goes on by itself, and "shardkeel status" lists a long one. Repeat the command to wait for its end.`
		if force {
			f.advice += " Only the worker's log lists the sends that have been dropped so far."
		}
	} else if f.code() == "conflict" && !force {
		f.advice = `"shardkeel messages --delayed" lists its sends. Wait for them, or drop them with --force.`
	} else if f.code() == "unknown_type" && c.isWorkflow(ctx, args[0]) {
		f.advice = fmt.Sprintf("%s is a workflow, whose runs have the type %s. Give that to erase one.", args[0], flow.Type(args[0]))
	}
	if err != nil {
		return err
	}
	name := strings.Join(args, " ")
	if asFailure(look).code() == "not_found" {
		c.show(erased, []any{"Erased any keys and messages of " + name + "."})
		c.note("No state was stored for " + name + ". Check the spelling, unless it has been deleted or erased before.")
	} else {
		c.show(erased, []any{"Erased " + name + "."})
	}
	if c.json || erased.Total == 0 {
		return nil
	}
	rows := [][]any{{"DROPPED SEND", "TO", "METHOD"}}
	for _, send := range erased.Dropped {
		rows = append(rows, []any{send.MessageID, spell(send.To), send.Method})
	}
	c.show(nil, rows...)
	if erased.Total > len(erased.Dropped) {
		c.note(fmt.Sprintf("These are %d of %d; the worker's log has them all.", len(erased.Dropped), erased.Total))
	}
	return nil
}

// isWorkflow is only for advice, so it is false if the types cannot be had.
func (c *conn) isWorkflow(ctx context.Context, name string) bool {
	list, _ := c.types(ctx)
	return slices.ContainsFunc(list.Types, func(t admin.EntityType) bool { return t.Name == flow.Type(name) })
}
