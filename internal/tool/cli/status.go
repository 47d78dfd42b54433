package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func statusCommand() *cobra.Command {
	return command("status", "Say what needs attention, and sum up the cluster", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		members, err := c.members(ctx)
		if err != nil {
			return err
		}
		types, err := c.types(ctx)
		if err != nil {
			return err
		}
		n, paused := countCluster(members.Members, types.Types), []string{}
		for _, t := range types.Types {
			if t.Paused {
				paused = append(paused, t.Name)
			}
		}
		report := map[string]any{"paused": paused}
		for name, count := range n {
			report[name] = count
		}

		attention, err := read[admin.Attention](c.admin.GetAttention(ctx)) //nolint:bodyclose // read closes it
		if err != nil {
			report["concerns_error"] = causeOf(err).Error()
			c.note("What needs attention is not known: " + causeOf(err).Error())
		} else if c.json {
			report["concerns"] = attention.Concerns
		} else {
			c.showConcerns(attention.Concerns)
		}

		rows := [][]any{
			{"Members", fmt.Sprintf("%d of %d up, %d unreachable, %d drained", n["up"], n["members"], n["unreachable"], n["drained"])},
			{"Types", fmt.Sprintf("%d, %d without a host", n["types"], n["types_without_host"])},
			{"Shards", fmt.Sprintf("%d of %d owned", n["shards_owned"], n["shards"])},
		}
		if len(paused) > 0 {
			rows = append(rows, []any{"Paused", strings.Join(paused, ", ")})
		}
		c.show(report, rows...)
		return nil
	})
}

func countCluster(members []admin.Member, types []admin.EntityType) map[string]int {
	n := map[string]int{
		"members": 0, "types": len(types),
		"up": 0, "unreachable": 0, "drained": 0, "shards": 0, "shards_owned": 0, "types_without_host": 0,
	}
	count := func(name string, holds bool) {
		if holds {
			n[name]++
		}
	}
	for _, m := range members {
		if m.Status == "down" {
			continue // its record is only kept for a while
		}
		n["members"]++
		count("up", m.Status == "up")
		count("unreachable", !m.Reachable)
		count("drained", m.Drained)
		n["shards_owned"] += m.Shards
	}
	for _, t := range types {
		count("types_without_host", len(t.Hosts) == 0)
		n["shards"] += t.Shards
	}
	return n
}

// nextCommands has the command that says more about a kind of concern, or ends it. NAME stands for the concern's name.
var nextCommands = map[string]string{
	"redis":            "doctor",
	"cannot_commit":    "doctor",
	"no_owner":         "members",
	"worker":           "members",
	"memory":           "top",
	"unloadable":       "failures --type NAME",
	"waiting_messages": "messages --type NAME",
	"dead_letters":     "dead-letters --type NAME",
	"parked_runs":      "runs NAME --status parked",
	"consumer":         "consumers",
	"index":            "indexes --type NAME",
	"held":             "held --type NAME",
	"paused":           "resume --type NAME",
}

func (c *conn) showConcerns(concerns []admin.Concern) {
	if len(concerns) == 0 {
		c.print("Nothing needs attention.\n\n")
		return
	}
	c.print("Needs attention:\n")
	for _, x := range concerns {
		head, next := "- "+x.Summary, ""
		if x.Since != nil {
			head += ", since " + x.Since.Format(time.RFC3339)
		}
		if id := orZero(x.ID); id != "" {
			head += fmt.Sprintf(" (id %s)", id)
		}
		// People paste this line into a shell.
		if line := nextCommands[x.Kind]; line != "" && (!strings.Contains(line, "NAME") || shellSafe.MatchString(x.Name)) {
			next = "next: shardkeel " + strings.Replace(line, "NAME", x.Name, 1)
		}
		c.printEntry(head, orZero(x.Detail), next)
	}
	c.print("\n")
}
