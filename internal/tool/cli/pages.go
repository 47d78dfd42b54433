package cli

import "github.com/spf13/cobra"

// maxPage is the largest page that a gateway gives.
const maxPage = 1000

// pages fetches until there are limit items or no more.
func pages[T any](c *conn, limit uint, fetch func(cursor *string, size int) ([]T, *string, error)) ([]T, error) {
	all, next, err := pagesFrom(nil, limit, fetch)
	// A fetch may give more than it was asked for.
	over := limit > 0 && uint(len(all)) > limit
	if over {
		all = all[:limit]
	}
	if next != nil || over {
		c.note("There may be more; --limit 0 lists all.")
	}
	return all, err
}

// pagesFrom is pages for a listing that can be resumed. It returns the cursor of the rest, or nil.
func pagesFrom[T any](cursor *string, limit uint, fetch func(cursor *string, size int) ([]T, *string, error)) ([]T, *string, error) {
	all := []T{}
	for {
		size := uint(maxPage)
		if limit > 0 {
			size = min(size, limit-uint(len(all)))
		}
		items, next, err := fetch(cursor, int(size))
		if err != nil {
			return nil, nil, err
		}
		all, cursor = append(all, items...), next
		if next == nil || limit > 0 && uint(len(all)) >= limit {
			return all, next, nil
		}
	}
}

// orderedFlags are those of a listing in the order of its keys.
type orderedFlags struct {
	order, cursor string
	limit         uint
}

func (f *orderedFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.order, "order", "asc", "asc or desc")
	cmd.Flags().UintVar(&f.limit, "limit", 100, "the most to list; 0 for all")
	cmd.Flags().StringVar(&f.cursor, "cursor", "", "go on where an earlier listing stopped")
	// This fails only for a flag that is unknown.
	_ = cmd.RegisterFlagCompletionFunc("order", cobra.FixedCompletions([]string{"asc", "desc"}, cobra.ShellCompDirectiveNoFileComp))
}

// noteCursor tells a person how to go on. A script has the cursor in its JSON.
func (c *conn) noteCursor(next *string) {
	if next != nil && !c.json {
		c.note("There may be more; --limit 0 lists all, or go on with --cursor " + *next)
	}
}
