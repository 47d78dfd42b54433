package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

func (c *conn) members(ctx context.Context) (admin.MemberList, error) {
	return read[admin.MemberList](c.admin.ListMembers(ctx)) //nolint:bodyclose // read closes it
}

func memberCommands() []*cobra.Command {
	list := command("members", "List the workers", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		list, err := c.members(ctx)
		if err != nil {
			return err
		}
		rows := [][]any{{"NAME", "UID", "STATUS", "REACHABLE", "DRAINED", "SHARDS", "ROLES", "VERSION", "ADDRESS"}}
		for _, m := range list.Members {
			rows = append(rows, []any{m.Name, m.UID, m.Status, m.Reachable, m.Drained, m.Shards, strings.Join(m.Roles, ","), m.Version, m.Address})
		}
		c.show(list, rows...)
		return nil
	})
	return []*cobra.Command{
		list,
		memberCommand("drain", "Move every shard off a worker, and keep it empty", (*admin.Client).DrainMember),
		memberCommand("resume", "Let a drained worker own shards again", (*admin.Client).ResumeMember),
		memberCommand("down", "Remove a worker from the cluster at once", (*admin.Client).DownMember),
	}
}

func memberCommand(name, short string, do operation) *cobra.Command {
	cmd := command(name+" MEMBER", short, cobra.MatchAll(cobra.ExactArgs(1), notEmpty), func(ctx context.Context, c *conn, args []string) error {
		list, err := c.members(ctx)
		if err != nil {
			return err
		}
		m, err := findMember(list.Members, args[0])
		if err != nil {
			return err
		}
		if _, err := read[json.RawMessage](do(c.admin, ctx, m.UID)); err != nil { //nolint:bodyclose // read closes it
			return err
		}
		c.show(map[string]string{"action": name, "name": m.Name, "uid": m.UID},
			[]any{fmt.Sprintf(`Accepted: %s %s (%s). "shardkeel members" shows the shards move.`, name, m.Name, m.UID)})
		return nil
	})
	cmd.Long = short + ".\n\nMEMBER is a UID, a name, or the first four or more characters of one UID."
	cmd.ValidArgsFunction = complete(memberNames)
	return cmd
}

// minPrefix keeps a slip such as "3" for "dev-3" from matching some UID.
const minPrefix = 4

// findMember prefers a whole UID to a name, and a name to a prefix. A restarted
// worker shares its name with its old, downed member, so members that are not down come first.
func findMember(members []admin.Member, given string) (admin.Member, error) {
	for _, matches := range []func(admin.Member) bool{
		func(m admin.Member) bool { return m.UID == given },
		func(m admin.Member) bool { return m.Name == given && m.Status != "down" },
		func(m admin.Member) bool { return m.Name == given },
		func(m admin.Member) bool { return len(given) >= minPrefix && strings.HasPrefix(m.UID, given) },
	} {
		var found admin.Member
		var uids []string
		for _, m := range members {
			if matches(m) {
				found, uids = m, append(uids, m.UID)
			}
		}
		if len(uids) == 1 {
			return found, nil
		}
		if len(uids) > 1 {
			return admin.Member{}, usage(fmt.Errorf("%q fits %d members", given, len(uids)), "Give one of these UIDs: "+strings.Join(uids, ", "))
		}
	}
	return admin.Member{}, &failure{exit: exitRefused, err: fmt.Errorf("no member is %q", given), advice: `"shardkeel members" lists them.`}
}

func statusCommand() *cobra.Command {
	return command("status", "Sum up the cluster", cobra.NoArgs, func(ctx context.Context, c *conn, _ []string) error {
		members, err := c.members(ctx)
		if err != nil {
			return err
		}
		types, err := c.types(ctx)
		if err != nil {
			return err
		}
		n := map[string]int{
			"members": 0, "types": len(types.Types),
			"up": 0, "unreachable": 0, "drained": 0, "shards": 0, "shards_owned": 0, "types_without_host": 0,
		}
		count := func(name string, holds bool) {
			if holds {
				n[name]++
			}
		}
		for _, m := range members.Members {
			if m.Status == "down" {
				continue // its record is only kept for a while
			}
			n["members"]++
			count("up", m.Status == "up")
			count("unreachable", !m.Reachable)
			count("drained", m.Drained)
			n["shards_owned"] += m.Shards
		}
		for _, t := range types.Types {
			count("types_without_host", len(t.Hosts) == 0)
			n["shards"] += t.Shards
		}
		c.show(n,
			[]any{"Members", fmt.Sprintf("%d of %d up, %d unreachable, %d drained", n["up"], n["members"], n["unreachable"], n["drained"])},
			[]any{"Types", fmt.Sprintf("%d, %d without a host", n["types"], n["types_without_host"])},
			[]any{"Shards", fmt.Sprintf("%d of %d owned", n["shards_owned"], n["shards"])})
		return nil
	})
}
