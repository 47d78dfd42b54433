package changefeed

import (
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// stored is a journal that can only be read.
type stored struct {
	Journal
	fields map[string][]byte
}

func (stored) Admit() error { return nil }

func (s stored) Get(fields []string, done func([][]byte)) {
	values := make([][]byte, len(fields))
	for i, field := range fields {
		values[i] = s.fields[field]
	}
	done(values)
}

// Redis has a cleared table's rows until a sweep has reached them.
func TestAPageLeavesOutRowsThatAreClearedOrGone(t *testing.T) {
	cleared, live := (&record.Table{Name: "ledger", Life: "1"}).Of("ann"), (&record.Table{Name: "ledger", Life: "2"}).Of("ann")
	row := (&record.Row{Value: []byte("1"), Version: 1}).Encode()
	s := &Shard{ctx: t.Context(), Tenure: Tenure{KeyOf: func(string) key.Shape { return nil }, Journal: stored{fields: map[string][]byte{
		record.FieldFeed: record.FeedHead{}.Encode(), cleared.Garbage(): []byte("true"), cleared.Field("a"): row, live.Field("c"): row,
	}}}}
	pg, err := s.readPage(&scan{fields: []string{cleared.Field("a"), live.Field("b"), live.Field("c")}, walked: true}, "")
	if err != nil {
		t.Fatal(err)
	}
	changes, err := (&feed.Part{Changes: pg.changes}).Decoded()
	var keys []string
	for i := range changes {
		for _, row := range changes[i].Tables[0].Rows {
			keys = append(keys, row.Key)
		}
	}
	if err != nil || !pg.Last || !slices.Equal(keys, []string{"c"}) {
		t.Errorf("the page has the keys %q, and is the last: %v (%v)", keys, pg.Last, err)
	}
}
