package shardkeeltest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const resultBytes = 2 * call.LargeResult

var (
	report = sk.Entity[string, int]("report", sk.Deletable())
	// render counts, and gives the count and so much padding.
	render = sk.Command[int, string](report, "render")
	relay  = sk.Command[sk.None, sk.None](report, "relay")
)

// runReports has room for three large results of one entity.
func runReports(t *testing.T, test func(*testing.T, *Kit), options ...sk.Option) {
	t.Helper()
	Run(t, func(app *sk.App) {
		render.Handle(app, func(_ *sk.Turn, n *int, padding int) (string, error) {
			*n++
			return fmt.Sprint(*n, strings.Repeat(" ", padding)), nil
		})
		relay.Handle(app, func(t *sk.Turn, _ *int, in sk.None) (sk.None, error) {
			render.Send(t, "a", resultBytes)
			return in, nil
		})
	}, test, append(options, sk.Config{MaxKeptResultBytes: 3*resultBytes + 100})...)
}

func (k *Kit) wantCount(want, id string, padding int, options ...sk.CallOption) {
	k.t.Helper()
	if got, err := render.Call(k.t.Context(), k.Cluster(), id, padding, options...); err != nil || strings.TrimSpace(got) != want {
		k.t.Fatalf("got %.10q, %v; want %s", got, err, want)
	}
}

func (k *Kit) storedBytes() (bytes int) {
	for _, f := range k.data.Fields("") {
		bytes += len(f.Value)
	}
	return bytes
}

func TestAnEntityKeepsOnlySoManyLargeResults(t *testing.T) {
	runReports(t, func(t *testing.T, k *Kit) {
		refused := func() {
			t.Helper()
			_, err := render.Call(t.Context(), k.Cluster(), "a", resultBytes, sk.IdempotencyKey("4"))
			if e, ok := errors.AsType[*sk.Error](err); !ok || e.Code != call.CodeBusy || !strings.Contains(e.Detail, "SHARDKEEL_MAX_KEPT_RESULT_BYTES") {
				t.Fatalf("got %v", err)
			}
		}
		for _, n := range []string{"1", "2", "3"} {
			k.wantCount(n, "a", resultBytes, sk.IdempotencyKey(n))
			k.Advance(time.Hour)
		}
		refused()
		k.wantCount("2", "a", resultBytes, sk.IdempotencyKey("2"))
		k.wantCount("4", "a", 0, sk.IdempotencyKey("small"))
		k.wantCount("1", "b", resultBytes, sk.IdempotencyKey("4"))
		k.Restart()
		refused()
		if err := report.Delete(t.Context(), k.Cluster(), "a"); err != nil {
			t.Fatal(err)
		}
		refused()
		k.Advance(21*time.Hour + 30*time.Minute)
		k.wantCount("1", "a", resultBytes, sk.IdempotencyKey("4"))
		k.Advance(25 * time.Hour)
		if left := k.data.Fields(""); len(left) != 2 {
			t.Errorf("%d fields are left beside the two states", len(left)-2)
		}
	})
}

func TestSmallResultsAreNotCounted(t *testing.T) {
	runReports(t, func(t *testing.T, k *Kit) {
		for i := range 10 {
			k.wantCount(fmt.Sprint(i+1), "a", call.LargeResult-10, sk.IdempotencyKey(fmt.Sprint(i)))
		}
		for _, f := range k.data.Fields("") {
			if f.Name[0] == record.KindTally {
				t.Errorf("%q is stored", f.Name)
			}
		}
	})
}

func TestLargeResultsThatNobodyCanAskForAgainAreNotKept(t *testing.T) {
	runReports(t, func(t *testing.T, k *Kit) {
		for i := range 10 {
			k.wantCount(fmt.Sprint(i+1), "a", resultBytes)
		}
		if bytes := k.storedBytes(); bytes > resultBytes {
			t.Errorf("%d bytes are stored", bytes)
		}
		k.data.OnPut = func(_ record.ShardKey, field string, value []byte) {
			if field[0] == record.KindReceipt && len(value) > resultBytes {
				t.Error("a receipt has the result of a plain send")
			}
		}
		if _, err := relay.Call(t.Context(), k.Cluster(), "b", sk.None{}); err != nil {
			t.Fatal(err)
		}
		k.Settle()
		k.wantCount("12", "a", 0)
	})
}

func TestAsyncCommandsWaitBeyondTheLimitOnResults(t *testing.T) {
	runReports(t, func(t *testing.T, k *Kit) {
		for range 5 {
			if _, err := render.Start(t.Context(), k.Cluster(), "a", resultBytes); err != nil {
				t.Fatal(err)
			}
		}
		k.Advance(time.Minute)
		k.wantCount("4", "a", 0)
		k.Advance(2 * time.Minute)
		k.wantCount("7", "a", 0)
		if letters := k.DeadLetters(); len(letters) > 0 {
			t.Errorf("there are the dead letters %v", letters)
		}
	}, sk.Config{IdempotencyTTL: 2 * time.Minute})
}
