// Command tableworker is a worker whose counters have tables and indexes. They take and answer the
// same bodies as the built-in ones. With BENCH_INDEX set, "few" and "many" have an index too. It takes the mirror's settings.
package main

import (
	"os"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/postgres"
)

type input struct {
	By int64 `json:"by"`
}

type counterType = *sk.Type[string, builtin.Count]

// counter declares a type, and what each of its adds does besides.
func counter(app *sk.App, name string, besides func(*sk.Turn, input)) counterType {
	typ := sk.Entity[string, builtin.Count](name, sk.Domain("counters"), sk.Deletable())
	sk.DefineCommand(typ, "add", func(t *sk.Turn, c *builtin.Count, in input) (builtin.Count, error) {
		c.Value += in.By
		besides(t, in)
		return *c, nil
	}, sk.Public)
	sk.DefineView(typ, func(_ *sk.Turn, c *builtin.Count) (builtin.Count, error) { return *c, nil })
	app.Host(typ)
	return typ
}

// logged declares a counter that appends each add to a table. Its "fill" appends so many rows, and its "clear" removes them.
func logged(app *sk.App, name string) {
	var log *sk.TableType[int64, input]
	typ := counter(app, name, func(t *sk.Turn, in input) { log.Append(t, in) })
	log = sk.Table[int64, input](typ, "log")
	sk.DefineCommand(typ, "fill", func(t *sk.Turn, _ *builtin.Count, rows int) (builtin.Count, error) {
		for range rows {
			log.Append(t, input{})
		}
		return builtin.Count{Value: int64(log.Len(t))}, nil
	}, sk.Public)
	sk.DefineCommand(typ, "clear", sk.Bare(func(t *sk.Turn, _ *builtin.Count) error {
		log.Clear(t)
		return nil
	}), sk.Public)
}

func byValue(typ counterType) {
	sk.Index(typ, "value", func(_ string, c *builtin.Count) []sk.Entry[int64, builtin.Count] {
		return []sk.Entry[int64, builtin.Count]{{Key: c.Value, Value: *c}}
	}, sk.Public)
}

func main() {
	sk.Main(func(app *sk.App) {
		postgres.Register(app)
		nothing := func(*sk.Turn, input) {}
		logged(app, "long")
		logged(app, "short")
		counter(app, "plain", nothing)
		byValue(counter(app, "ranked", nothing))
		for _, name := range []string{"few", "many"} {
			if typ := counter(app, name, nothing); os.Getenv("BENCH_INDEX") != "" {
				byValue(typ)
			}
		}
	})
}
