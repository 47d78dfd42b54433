package storage

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// KeyedRow is a row with its key, which is encoded.
type KeyedRow struct {
	Key string
	*record.Row
}

// A page of Rows is read rowsPerPeek at a time, and ends once it has rowPageBytes.
const rowsPerPeek, rowPageBytes = 16, 1 << 20

// Rows reads the first rows of a table's range as they were last committed, the expired
// ones too. last is the key after which there may be more, and is empty at the end.
func Rows(ctx context.Context, s Browser, shard record.ShardKey, table record.Rows, r key.Range, limit int) (rows []KeyedRow, last string, err error) {
	from, before := r.Bounds()
	span := Range{Place: record.Order, From: table.Field(from), Before: table.Field(before), Reverse: r.Reverse, Limit: limit + 1}
	listed, err := s.Peek(ctx, []Look{{Shard: shard, Ranges: []Range{span}}})
	if err != nil {
		return nil, "", err
	}
	names, read, bytes := listed[0].Ranged[0].Names, 0, 0
	for fields := range slices.Chunk(names[:min(len(names), limit)], rowsPerPeek) {
		found, err := s.Peek(ctx, []Look{{Shard: shard, Gets: [][]string{fields}}})
		if err != nil {
			return nil, "", err
		}
		for i, value := range found[0].Got[0].Values {
			last, read, bytes = strings.TrimPrefix(fields[i], string(table)), read+1, bytes+len(value)
			if row, err := record.DecodeRow(value); err != nil {
				return nil, "", errors.Join(ErrDamaged, err)
			} else if row != nil {
				rows = append(rows, KeyedRow{last, row})
			}
		}
		if bytes >= rowPageBytes {
			break
		}
	}
	if read == len(names) {
		last = ""
	}
	return rows, last, nil
}
