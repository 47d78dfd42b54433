package redis

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

//go:embed runs.lua
var runsSource string

var runsScript = redis.NewScript(runsSource)

const runsTimeout = 2 * time.Second

// MarkRuns takes steps with the marks of messages that are being handled.
func (s *Store) MarkRuns(ctx context.Context, process string, steps []storage.RunStep) ([]int, error) {
	args := argList{process, storage.RunMarkLife.Milliseconds()}
	for _, step := range steps {
		args.add(string(step.Verb), step.Message)
	}
	r := runPaced(ctx, via(s).paces.of("runs"), runsTimeout, via(s).data, runsScript, scriptCall{[]string{s.keys.runs()}, args})
	others := make([]int, len(steps))
	for i := range others {
		others[i] = int(take[int64](&r))
	}
	if r.err != nil {
		return nil, fmt.Errorf("mark the messages that are running: %w", r.err)
	}
	return others, nil
}
