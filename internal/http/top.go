package httpapi

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const defaultTop = 20

// showTop serves a report that names the first few entities of some ranking.
func showTop[T any](x *exchange, read func(ctx context.Context, limit int) (T, *call.Error)) *call.Error {
	q, err := x.adminQuery("limit")
	if err != nil {
		return err
	}
	limit, err := readLimit(q, "limit", defaultTop, admin.MaxTop)
	if err != nil {
		return err
	}
	return show(x, func(ctx context.Context) (T, *call.Error) { return read(ctx, limit) })
}

func listHot(x *exchange) *call.Error { return showTop(x, x.opts.Routing.Hot) }

func showMemory(x *exchange) *call.Error { return showTop(x, x.opts.Cluster.Memory) }
