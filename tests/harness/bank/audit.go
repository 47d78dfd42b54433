package bank

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

type entry struct {
	Key   entryKey
	Value int
}

func entries(c *harness.Client, w Wallet) ([]entry, error) {
	resp := c.Do(http.MethodGet, "/v1/indexes/"+w.Type+"/cents?wallet="+w.ID, "")
	if resp.Status != http.StatusOK {
		return nil, errors.New(resp.String())
	}
	var page struct{ Items []entry }
	err := json.Unmarshal([]byte(resp.Body), &page)
	return page.Items, err
}

// Audit requires wallets that nobody writes to add up, and the index to match them. It returns their states.
func (t *Teller) Audit(wallets ...Wallet) []State {
	t.T.Helper()
	found := t.MustView(wallets...)
	t.wantZero(wallets, found)
	for i, w := range wallets {
		if w.Type != Indexed {
			continue
		}
		var got []entry
		harness.Eventually(t.T, "the index to answer", func(context.Context) (err error) {
			got, err = entries(t.Gateway(), w)
			return err
		})
		want := []entry{{entryKey{w.ID, len(found[i].Values)}, found[i].Cents}}
		if absent := len(got)+len(found[i].Values) == 0; !absent && !slices.Equal(got, want) {
			t.T.Errorf("the index has %+v, want %+v", got, want)
		}
	}
	return found
}

// Stored returns the entities of the intents or the decisions in Redis, as a field or in the schedule.
func Stored(redis *redistest.Server, kind byte) (found []Wallet) {
	for _, typ := range []string{Indexed, Plain} {
		var names []any
		for _, key := range redis.MustDo("KEYS", "shardkeel:{"+typ+":*}").([]any) {
			names = slices.Concat(names, redis.MustDo("HKEYS", key).([]any), redis.MustDo("ZRANGE", fmt.Sprint(key, ":due"), 0, -1).([]any))
		}
		for _, name := range names {
			if letter, id, _ := record.SplitField(name.(string)); letter == kind && !slices.Contains(found, Wallet{typ, id}) {
				found = append(found, Wallet{typ, id})
			}
		}
	}
	return found
}

// AwaitSettled waits until Redis has no intent and no decision. It makes no call, which might wake an entity.
func AwaitSettled(t testing.TB, redis *redistest.Server) {
	t.Helper()
	harness.Eventually(t, "every intent and decision to go", func(context.Context) error {
		if held, deciding := Stored(redis, record.KindIntent), Stored(redis, record.KindDecision); len(held)+len(deciding) > 0 {
			return fmt.Errorf("%v have intents, and %v decisions", held, deciding)
		}
		return nil
	})
}
