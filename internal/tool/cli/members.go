package cli

import (
	"context"
	"encoding/json"
	"errors"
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
		return c.steerMember(ctx, name, m, do)
	})
	cmd.Long = short + ".\n\n" + aboutMember
	cmd.ValidArgsFunction = complete(memberNames)
	return cmd
}

const aboutMember = "MEMBER is a UID, a name, or the first four or more characters of one UID."

func (c *conn) steerMember(ctx context.Context, action string, m admin.Member, do operation) error {
	if _, err := read[json.RawMessage](do(c.admin, ctx, m.UID)); err != nil { //nolint:bodyclose // read closes it
		return err
	}
	c.show(map[string]string{"action": action, "name": m.Name, "uid": m.UID},
		[]any{fmt.Sprintf(`Accepted: %s %s (%s). "shardkeel members" shows the shards move.`, action, m.Name, m.UID)})
	return nil
}

var errNoMember = errors.New("no member")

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
	return admin.Member{}, &failure{exit: exitRefused, err: fmt.Errorf("%w is %q", errNoMember, given), advice: `"shardkeel members" lists them.`}
}
