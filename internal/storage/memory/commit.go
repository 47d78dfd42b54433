package memory

import (
	"cmp"
	"slices"
	"strconv"
)

// words walks a script's arguments.
type words []string

func (w *words) take(n int64) words {
	taken := (*w)[:n]
	*w = (*w)[n:]
	return taken
}

// lists takes n lengths, and then lists of those lengths.
func (w *words) lists(n int64) (lists []words) {
	for _, length := range w.take(n) {
		lists = append(lists, w.take(number(length)))
	}
	return lists
}

// shardCommit is one shard's part of the arguments.
type shardCommit struct {
	key, schedule, fence string

	sets, removes, loads, adds, drops, scans words
}

func readCommit(keys, args *words) shardCommit {
	c := shardCommit{key: keys.take(1)[0], fence: args.take(1)[0]}
	lists := args.lists(4)
	c.sets, c.removes, c.loads = lists[0], lists[1], lists[2]
	if rest := lists[3]; len(rest) > 0 {
		lists = rest.lists(2)
		c.schedule, c.adds, c.drops, c.scans = keys.take(1)[0], lists[0], lists[1], rest
	}
	return c
}

func (r *Redis) commit(keys, args words) (out []any) {
	budget := number(args.take(1)[0])
	for len(keys) > 0 {
		c := readCommit(&keys, &args)
		writes := len(c.sets) > 0
		switch fence := r.hashes[c.key]["#fence"]; {
		case fence == c.fence && writes:
			r.write(c)
		case fence == c.fence, writes && fence == c.sets[1]: // a check, or a repeat
		default:
			out = append(out, int64(1), fence)
			continue
		}
		out = append(out, int64(0))
		for len(c.loads) > 0 {
			out = append(out, r.load(c.key, c.loads.lists(1)[0], &budget))
		}
		for s := range slices.Chunk(c.scans, 4) {
			out = append(out, scan(r.sets[c.schedule], number(s[0]), number(s[1]), number(s[2]), number(s[3]))...)
		}
	}
	return out
}

func (r *Redis) write(c shardCommit) {
	for pair := range slices.Chunk(c.adds, 2) {
		at(r.sets, c.schedule)[pair[1]] = number(pair[0])
	}
	for pair := range slices.Chunk(c.sets, 2) {
		if r.hashes[c.key][pair[0]] = pair[1]; r.OnSet != nil {
			r.OnSet(c.key, pair[0], pair[1])
		}
	}
	for _, field := range c.removes {
		delete(r.hashes[c.key], field)
	}
	for _, field := range c.drops {
		delete(r.sets[c.schedule], field)
	}
}

func (r *Redis) load(key string, fields words, budget *int64) any {
	if *budget <= 0 {
		return int64(0)
	}
	values := make([]any, len(fields))
	for i, field := range fields {
		values[i] = int64(0)
		if value, stored := r.hashes[key][field]; stored {
			values[i], *budget = value, *budget-int64(len(value))
		}
	}
	return values
}

// scan reads the whole set, which in a test is small.
func scan(set map[string]int64, least, most, offset, limit int64) []any {
	var within, after []string
	for field, score := range set {
		if score > most {
			after = append(after, field)
		} else if score >= least {
			within = append(within, field)
		}
	}
	order := func(a, b string) int { return cmp.Or(cmp.Compare(set[a], set[b]), cmp.Compare(a, b)) }
	slices.SortFunc(within, order)
	page, next := []any{}, ""
	for i := offset; i < int64(len(within)) && (limit < 0 || i < offset+limit); i++ {
		page = append(page, within[i])
	}
	if len(after) > 0 {
		next = strconv.FormatInt(set[slices.MinFunc(after, order)], 10)
	}
	return []any{page, int64(len(within)), next}
}
