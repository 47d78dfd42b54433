package store

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

//go:embed upgrade_swap.lua
var upgradeSwapSource string

var upgradeSwapScript = redis.NewScript(upgradeSwapSource)

const (
	// One step looks at about convertScan fields' names, or changes convertBatch messages.
	convertScan  = 512
	convertBatch = 16
	// firstLife is the Asked.Life of every entity that made requests in format 1.
	firstLife = "1"
	// swapConflict is the status of upgrade_swap.lua for a field that has changed.
	swapConflict = 1
)

// ConvertImported converts what an import has written from a file of format 1. It
// takes the shard count of each prefix.
func (s *Store) ConvertImported(ctx context.Context, counts map[string]int) error {
	for prefix, count := range counts {
		for n := range count {
			shard := s.ShardKey(prefix, n)
			if err := s.convert(ctx, shard, importToken); err != nil {
				return fmt.Errorf("convert %s: %w", shard, err)
			}
		}
	}
	return nil
}

// convert brings a shard's fields from format 1 to Format, for as long as its fence
// has the token. Only messages and their senders change, and a second run changes nothing.
func (s *Store) convert(ctx context.Context, shard ShardKey, token string) error {
	for cursor := "0"; ; {
		step, cancel := context.WithTimeout(ctx, upgradeTimeout)
		values, err := run(step, via(s).data, idsScript, []string{string(shard)}, cursor, "[md]:*", convertScan)
		cancel()
		r := reply{values, err}
		cursor = take[string](&r)
		var fields []string
		for r.more() {
			fields = append(fields, take[string](&r))
		}
		slices.Sort(fields)
		for batch := range slices.Chunk(slices.Compact(fields), convertBatch) {
			for again := true; again && r.err == nil; {
				again, r.err = s.convertMessages(ctx, shard, token, batch)
			}
		}
		if r.err != nil || cursor == "0" {
			return r.err
		}
	}
}

// convertMessages converts some messages together with their senders. It is to be
// called again if another run changed one of them meanwhile.
func (s *Store) convertMessages(ctx context.Context, shard ShardKey, token string, fields []string) (again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	pipe := via(s).data.Pipeline()
	names, exists := slices.Clone(fields), map[string]*redis.BoolCmd{}
	for _, field := range fields {
		if _, sender, _ := SplitField(field); exists[sender] == nil {
			names, exists[sender] = append(names, ExtraField(sender)), pipe.HExists(ctx, string(shard), entityField(sender))
		}
	}
	read := pipe.HMGet(ctx, string(shard), names...)
	if _, err := pipe.Exec(ctx); err != nil {
		return false, err
	}
	old := map[string]string{}
	for i, value := range read.Val() {
		old[names[i]], _ = value.(string)
	}

	args, opened := argList{token}, map[string]int{}
	for _, field := range fields {
		m, err := DecodeMessage([]byte(old[field]))
		if err != nil || !convertMessage(m) {
			continue // a damaged value stays as it is
		}
		args.add(field, old[field], Line(m))
		if _, sender, _ := SplitField(field); m.ReplyTo != "" && exists[sender].Val() {
			opened[ExtraField(sender)]++
		}
	}
	for field, requests := range opened {
		if x, err := DecodeExtra([]byte(old[field])); err == nil {
			x.Asked = Asked{Life: firstLife, Open: x.Asked.Open + requests}
			args.add(field, old[field], x.Encode())
		}
	}
	if len(args) == 1 {
		return false, nil
	}
	values, err := run(ctx, via(s).data, upgradeSwapScript, []string{string(shard)}, args...)
	r := reply{values, err}
	return take[int64](&r) == swapConflict, r.err
}

// convertMessage gives a message what format 1 did not record, and reports whether it lacked any.
func convertMessage(m *Message) (changed bool) {
	switch {
	case m.ReplyTo != "" && m.Life == "":
		// If the sender is gone already, no entity will ever have this life.
		m.Life = firstLife
	case m.Caller != "" && !m.External:
		m.External = true
	default:
		return false
	}
	return true
}
