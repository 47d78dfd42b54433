package redis

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"
)

// AdoptClientLog gives log what go-redis would print as plain text. That is a global setting, and so only
// for our own programs. The lines are for debugging, since each failure that matters is also returned.
func AdoptClientLog(log *slog.Logger) { redis.SetLogger(clientLog{log}) }

type clientLog struct{ log *slog.Logger }

func (c clientLog) Printf(ctx context.Context, format string, values ...any) {
	c.log.DebugContext(ctx, "the Redis client's own log", "line", fmt.Sprintf(format, values...))
}
