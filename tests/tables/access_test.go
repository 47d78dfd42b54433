package tables

import (
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func onlyOwn(turn *sk.Turn, r sk.Range[string]) error {
	if r.Equal == nil || *r.Equal != turn.Caller() {
		return sk.Reject(403, "forbidden", "ask for your own")
	}
	return nil
}

func anyone(*sk.Turn, sk.Range[string]) error { return nil }

func TestCallersFromOutside(t *testing.T) {
	l := newLab()
	private, mine := sk.Index(l.Type, "private", byTag), sk.Index(l.Type, "mine", byTag, sk.Public, sk.ByCaller())
	judged := sk.Index(l.Type, "judged", byTag, sk.Public)
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		l.set("a", state{Tags: []string{"ann"}})
		l.set("b", state{Tags: []string{"bob"}})
		ann := k.As("ann")
		_, err := private.Count(t.Context(), ann, sk.Range[string]{})
		refused(t, err, 404, `no index "private"`)
		for _, x := range []*sk.IndexType[string, string, sk.None]{mine, judged} {
			page, err := x.Find(t.Context(), ann, sk.Range[string]{Equal: new("ann")})
			ok(t, err)
			equal(t, "her own", len(page.Items), 1)
			_, err = x.Count(t.Context(), ann, sk.Range[string]{Equal: new("bob")})
			refused(t, err, 403, "own")
			equal(t, "from inside", found(l, x, sk.Range[string]{}), "a b ")
		}
		n, err := mine.Count(t.Context(), ann, sk.Range[string]{})
		ok(t, err)
		equal(t, "with no filter", n, 1)
	}, func(app *sk.App) { judged.Authorize(app, onlyOwn) })
}

func TestAnOldCursorDoesNotPassTheNewVersionsGuard(t *testing.T) {
	for name, c := range map[string]struct {
		oldHook, newHook func(*sk.Turn, sk.Range[string]) error
		byCaller         bool
		status           int
	}{
		"a hook":                      {nil, onlyOwn, false, 403},
		"a stricter hook":             {anyone, onlyOwn, false, 403},
		"ByCaller":                    {nil, nil, true, 400},
		"ByCaller and a hook":         {nil, onlyOwn, true, 400},
		"ByCaller beside an old hook": {anyone, anyone, true, 400},
	} {
		t.Run(name, func(t *testing.T) {
			first, both := newLab(), newLab()
			options := []sk.IndexOption{sk.Public, sk.IndexVersion(2)}
			if c.byCaller {
				options = append(options, sk.ByCaller())
			}
			old := sk.Index(first.Type, "tags", byTag, sk.Public)
			kept, x := sk.Index(both.Type, "tags", byTag, sk.Public), sk.Index(both.Type, "tags", byTag, options...)
			first.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
				first.set("a", state{Tags: []string{"ann"}})
				first.set("b", state{Tags: []string{"bob"}})
				page, err := old.Find(t.Context(), k.As("ann"), sk.Range[string]{Limit: 1})
				ok(t, err)
				first.deploy(both, func(app *sk.App) {
					if c.oldHook != nil {
						kept.Authorize(app, c.oldHook)
					}
					if c.newHook != nil {
						x.Authorize(app, c.newHook)
					}
				})
				k.Advance(time.Hour)
				own, err := x.Find(t.Context(), k.As("ann"), sk.Range[string]{Equal: new("ann")})
				ok(t, err)
				equal(t, "her own", len(own.Items), 1)
				_, err = x.Find(t.Context(), k.As("ann"), sk.Range[string]{Cursor: page.Cursor})
				refused(t, err, c.status, map[int]string{403: "your own", 400: "the cursor is not one"}[c.status])
				equal(t, "from inside", found(both, x, sk.Range[string]{Cursor: page.Cursor}), "b ")
			})
		})
	}
}
