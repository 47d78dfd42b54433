package sdk

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
)

// The callers have about callers*rowsEach rows on their way at any time, whatever the machine's speed.
func TestManyWritersDoNotOutrunTheRemovalOfRows(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const callers, calls, rowsEach = 16, 12, 500
	for _, expiring := range []bool{false, true} {
		t.Run(fmt.Sprint("expiring=", expiring), func(t *testing.T) {
			redis := redistest.Real(t)
			app := sk.NewApp(sk.Config{RedisURL: redis.URL, Shards: 1, CallTimeout: patience, Logger: slog.New(slog.DiscardHandler)})
			y := hostTally(app, "tally")
			rows := sk.Table[int, int](y.Type, "rows")
			write := sk.DefineCommand(y.Type, "write", sk.Bare(func(turn *sk.Turn, s *tallyState) error {
				var expires time.Time
				if expiring {
					expires = turn.Now().Add(time.Millisecond)
				} else {
					rows.Clear(turn)
				}
				for range rowsEach {
					s.N++
					rows.PutUntil(turn, int(s.N), 0, expires)
				}
				return nil
			}))
			start(t, app)
			var all sync.WaitGroup
			for caller := range callers {
				// Rows that expire are removed by their entity, and the others by their shard.
				id := "one"
				if !expiring {
					id = fmt.Sprint(caller)
				}
				all.Go(func() {
					for range calls {
						if _, err := write.Call(within(t, patience), app.Cluster(), id, sk.None{}); err != nil {
							t.Error(err)
						} else if stored := redis.MustDo("HLEN", "shardkeel:{tally:0}").(int64); stored > 4*callers*rowsEach {
							t.Errorf("%d rows are stored", stored)
							return
						}
					}
				})
			}
			all.Wait()
		})
	}
}
