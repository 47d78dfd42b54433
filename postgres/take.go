package postgres

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	sk "github.com/shardkeel/shardkeel"
)

type (
	batch     = sk.Batch[string, json.RawMessage]
	part      = sk.Part[string, json.RawMessage]
	change    = sk.Change[string, json.RawMessage]
	rowChange = sk.RowChange[json.RawMessage, json.RawMessage]
	event     = sk.Emitted[json.RawMessage]
)

// frozenAfter is when PostgreSQL ends the transaction of a worker that has stopped talking, whose locks would hold up the next.
// It is also how long the mirror waits for a lock, before it says so.
const frozenAfter = "10s"

const (
	// A plan that was made while a table was small would scan all of it later.
	configure = `SELECT set_config('shardkeel.mirror', 'on', true), set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('lock_timeout', $1, true), set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true)`
	addPositions = `INSERT INTO shardkeel._positions (type, shard) SELECT $1, unnest($2::integer[]) ORDER BY 2 ON CONFLICT DO NOTHING`
	// Looking the tables up also fails if one is missing.
	readPositions = `
		SELECT shard, CASE WHEN tables = $3::text[]::regclass[]::oid[] THEN position ELSE '' END
		FROM shardkeel._positions WHERE type = $1 AND shard = ANY ($2) ORDER BY shard`
	writePositions = `
		INSERT INTO shardkeel._positions (type, shard, position, tables)
		SELECT $1, *, $4::text[]::regclass[]::oid[] FROM unnest($2::integer[], $3::text[])
		ON CONFLICT (type, shard) DO UPDATE SET position = excluded.position, tables = excluded.tables`
)

// take writes a batch, and first creates the tables if they are missing.
func (t *tables) take(pool *pgxpool.Pool, b *batch) error {
	ctx := b.Context()
	err := t.write(ctx, pool, b)
	if code := codeOf(err); code == undefinedTable || code == undefinedSchema {
		if err = t.create(ctx, pool); err == nil {
			err = t.write(ctx, pool, b)
		}
	}
	return t.explain(pool, err)
}

func moves(p *part) bool { return p.Position != p.Follows }

// write takes two round trips: one that locks and reads the positions, and one that writes all and commits.
func (t *tables) write(ctx context.Context, pool *pgxpool.Pool, b *batch) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	defer func() {
		if conn.Conn().PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // the pool drops a connection that is still in a transaction
		}
	}()
	writes := slices.ContainsFunc(b.Parts, moves)
	stored, err := t.positions(ctx, conn, b, writes)
	if err != nil {
		return err
	}
	var moved []*part
	var shards []int
	var positions []string
	for _, p := range b.Parts {
		if p.Continues(stored[p.Shard]) && moves(p) {
			moved, shards, positions = append(moved, p), append(shards, p.Shard), append(positions, p.Position)
		}
	}
	if len(moved) == 0 {
		return nil
	}
	var statements pgx.Batch
	t.queue(&statements, moved, b.Shards)
	statements.Queue(writePositions, t.typ, shards, positions, t.names)
	statements.Queue("COMMIT")
	return conn.SendBatch(ctx, &statements).Close()
}

// positions returns those of a batch's shards. With lock it begins a transaction that holds them.
func (t *tables) positions(ctx context.Context, conn *pgxpool.Conn, b *batch, lock bool) (map[int]string, error) {
	shards := make([]int, len(b.Parts))
	for i, p := range b.Parts {
		shards[i] = p.Shard
	}
	var statements pgx.Batch
	read, stored := readPositions, map[int]string{}
	if lock {
		statements.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		statements.Queue(configure, frozenAfter)
		statements.Queue(shareLock, t.typ)
		statements.Queue(addPositions, t.typ, shards)
		read += " FOR UPDATE"
	}
	statements.Queue(read, t.typ, shards, t.names).Query(func(rows pgx.Rows) error {
		var shard int
		var position string
		_, err := pgx.ForEachRow(rows, []any{&shard, &position}, func() error {
			stored[shard] = position
			return nil
		})
		return err
	})
	return stored, conn.SendBatch(ctx, &statements).Close()
}
