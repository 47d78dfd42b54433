// Package mirror keeps a real PostgreSQL equal to real clusters.
package mirror

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func random(n int) (text string) {
	for len(text) < n {
		text += rand.Text()
	}
	return text[:n]
}

// database is a test's own.
type database struct {
	t         *testing.T
	server    *pgtest.Server
	name, url string
}

func newDatabase(t *testing.T, server *pgtest.Server, options string) database {
	name := "d" + strings.ToLower(random(8))
	database{t: t, url: server.URL("admin", "postgres")}.query("CREATE DATABASE " + name + " " + options)
	return database{t, server, name, server.URL("admin", name)}
}

func (db database) query(sql string) []string {
	db.t.Helper()
	lines, err := pgtest.Query(db.t.Context(), db.url, sql)
	must(db.t, err)
	return lines
}

func (db database) differs(ctx context.Context, sql string, want []string) error {
	got, err := pgtest.Query(ctx, db.url, sql)
	if err == nil && !slices.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		return fmt.Errorf("%d rows and not %d, which from row %d are %.300q and not %.300q",
			len(got), len(want), at, got[at:min(at+3, len(got))], want[at:min(at+3, len(want))])
	}
	return err
}

func (db database) want(sql string, lines ...string) {
	db.t.Helper()
	must(db.t, db.differs(db.t.Context(), sql, lines))
}

func (db database) await(sql string, lines ...string) {
	db.t.Helper()
	harness.Eventually(db.t, sql, func(ctx context.Context) error { return db.differs(ctx, sql, lines) })
}

func status(g *harness.Gateway) (admin.Consumer, error) {
	var list struct{ Consumers []admin.Consumer }
	r := g.AdminAPI.Do("GET", "/v1/cluster/consumers", "")
	if json.Unmarshal([]byte(r.Body), &list) != nil || len(list.Consumers) != 1 {
		return admin.Consumer{}, fmt.Errorf("the list is %v", r)
	}
	return list.Consumers[0], nil
}

// awaitStatus waits until the consumer has a status, and an error with some text. If it is live, it is not behind either.
func awaitStatus(t *testing.T, g *harness.Gateway, want, text string) (c admin.Consumer) {
	t.Helper()
	harness.Eventually(t, "the consumer to be "+want, func(context.Context) (err error) {
		if c, err = status(g); err == nil && (c.Status != want || !strings.Contains(c.Error, text) || want == "live" && c.Behind > 0) {
			err = fmt.Errorf("it is %+v", c)
		}
		return err
	})
	return c
}
