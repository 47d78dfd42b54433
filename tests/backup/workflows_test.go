package backup_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	workflow "github.com/shardkeel/shardkeel/internal/workflow/run"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// The fixtures hold a run of this workflow, so its names must stay.
var (
	review  = sk.Workflow[string, []string]("review", sk.Public)
	remark  = sk.Signal[string](review, "remark", sk.Public)
	publish = sk.Signal[sk.None](review, "publish", sk.Public)
)

// reviewing returns the workflow's function. A run's result is the keys of its two steps, and its two remarks.
// With trouble, a run whose input is "running" has that in its step "draft", and one whose input is "parked" panics behind it.
func reviewing(trouble func(ctx context.Context)) func(*sk.Flow, string) ([]string, error) {
	return func(w *sk.Flow, plot string) (lines []string, err error) {
		keep := func(line string, failure error) {
			lines, err = append(lines, line), errors.Join(err, failure)
		}
		if _, err := write.Do(w, "announce", "review-"+w.ID(), "begun"); err != nil {
			return nil, err
		}
		keep(sk.Run(w, "draft", func(ctx context.Context, a sk.Attempt) (string, error) {
			if plot == flow.Running && trouble != nil {
				trouble(ctx)
			}
			return a.Key(), ctx.Err()
		}, sk.Timeout(2*harness.Patience)))
		if plot == flow.Parked && trouble != nil {
			panic("a bug")
		}
		if _, err := publish.Await(w, "publication", sk.Forever); err != nil {
			return nil, err
		}
		keep(sk.Run(w, "print", func(_ context.Context, a sk.Attempt) (string, error) { return a.Key(), nil }))
		keep(remark.Await(w, "first remark", 0))
		keep(remark.Await(w, "second remark", 0))
		return lines, err
	}
}

func startReviews(t *testing.T, url string, shards int, trouble func(context.Context)) (stop func()) {
	t.Helper()
	app := sk.NewApp(sk.Config{RedisURL: url, Shards: shards, LogLevel: "error", EntityTerminationTimeout: 100 * time.Millisecond})
	hostDiaries(app)
	review.Handle(app, reviewing(trouble))
	review.Schedule(app, "yearly", sk.Cron("0 0 29 2 *"), "")
	return run(t, app)
}

// beginReview starts a run whose id is its plot, and gives it two remarks that it does not read yet.
func beginReview(t *testing.T, g *harness.Gateway, plot string) {
	t.Helper()
	g.Do(http.MethodPost, "/v1/workflows/review/"+plot, `"`+plot+`"`).Want(t, http.StatusAccepted)
	for _, text := range []string{`"one"`, `"two"`} {
		g.Do(http.MethodPost, "/v1/workflows/review/"+plot+"/signals/remark", text).Want(t, http.StatusAccepted)
	}
}

// awaitRun does not take a slow call for the wait for a signal.
func awaitRun(t *testing.T, g *harness.Gateway, id, status string) (h flow.History) {
	t.Helper()
	harness.Eventually(t, "the run "+id+" to be "+status, func(context.Context) error {
		h = flow.History{}
		if r := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/workflows/review/runs/"+id, ""); json.Unmarshal([]byte(r.Body), &h) != nil || h.Status.Status != status {
			return fmt.Errorf("got %s", r)
		} else if len(h.Open) > 0 && h.Open[0].Kind == flow.KindCall {
			return errors.New("its call has not ended")
		}
		return nil
	})
	return h
}

// finishReview publishes a run, which must then have its remarks in order, the keys that follow from its own, and have called once.
func finishReview(t *testing.T, g *harness.Gateway, id, key string) flow.History {
	t.Helper()
	g.Do(http.MethodPost, "/v1/workflows/review/"+id+"/signals/publish", "{}").Want(t, http.StatusAccepted)
	h := awaitRun(t, g, id, flow.Done)
	if want := fmt.Sprintf(`[%q,%q,"one","two"]`, workflow.StepKey(key, "draft", 0), workflow.StepKey(key, "print", 0)); string(h.Result) != want {
		t.Errorf("the run %s has the result %s, want %s", id, h.Result, want)
	}
	awaitView(t, g, "diary", "review-"+id, `["begun"]`)
	return h
}

func TestRunsSurviveAnExport(t *testing.T) {
	t.Parallel()
	redis, drafting := redistest.Start(t), make(chan struct{}, 1)
	stop := startReviews(t, redis.URL, 4, func(ctx context.Context) {
		select {
		case drafting <- struct{}{}:
		default:
		}
		<-ctx.Done()
	})
	g := harness.New(t, redis).Gateway()
	awaitReady(t, g)
	was := map[string]flow.History{}
	for _, plot := range []string{flow.Running, flow.Waiting, flow.Parked, flow.Done} {
		beginReview(t, g, plot)
	}
	<-drafting
	was[flow.Done] = finishReview(t, g, flow.Done, awaitRun(t, g, flow.Done, flow.Waiting).Key)
	for _, plot := range []string{flow.Running, flow.Waiting, flow.Parked} {
		was[plot] = awaitRun(t, g, plot, plot)
	}
	file, _ := mustCLI(t, redis, nil, "export", "-")
	stop()

	for name, options := range map[string][]string{"the same shards": nil, "other shards": {"--shards", "workflow.review=7,diary=1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			mustCLI(t, redis, bytes.NewReader(file), append([]string{"import", "-"}, options...)...)
			stop := startReviews(t, redis.URL, 0, nil)
			g := harness.New(t, redis).Gateway()
			awaitReady(t, g)
			// No call has woken them, so the new owners have found the running run and the parked one by themselves.
			harness.Eventually(t, "three runs to wait", func(context.Context) error {
				if r := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/workflows/review/runs?status=waiting", ""); strings.Count(r.Body, `"status":"waiting"`) != 3 {
					return fmt.Errorf("got %s", r)
				}
				return nil
			})
			for _, plot := range []string{flow.Waiting, flow.Done} {
				if got := awaitRun(t, g, plot, plot); !reflect.DeepEqual(got, was[plot]) {
					t.Errorf("a run is\n%+v, and was\n%+v", got, was[plot])
				}
			}
			for _, plot := range []string{flow.Running, flow.Waiting, flow.Parked} {
				finishReview(t, g, plot, was[plot].Key)
			}
			g.Do(http.MethodPost, "/v1/workflows/review/done", `"another"`).WantRefusal(t, http.StatusConflict, "already_started")
			if options != nil {
				wantDottedTypesOperable(t, redis, g, stop)
			}
		})
	}
}

// wantDottedTypesOperable ends by deleting the workflow's types, whose names no user could declare.
func wantDottedTypesOperable(t *testing.T, redis *redistest.Server, g *harness.Gateway, stopWorker func()) {
	for path, want := range map[string]string{
		"types":                               `"workflow.review"`,
		"indexes":                             `"workflow.review"`,
		"singletons":                          `"schedule.review"`,
		"singletons/schedule.review":          `"0 0 29 2 *"`,
		"types/workflow.review/shards":        `"shard":6`,
		"types/workflow.review/entities":      `"parked"`,
		"types/workflow.review/entities/done": `"journal"`,
		"types/workflow.review/entities/done/tables/journal": `"publication"`,
	} {
		if r := g.AdminAPI.Do(http.MethodGet, "/v1/cluster/"+path, ""); r.Status != http.StatusOK || !strings.Contains(r.Body, want) {
			t.Errorf("got %s, want %s in it", r, want)
		}
	}
	mustCLI(t, redis, nil, "doctor")
	stopWorker()
	for _, typ := range []string{"workflow.review", "schedule.review"} {
		harness.Eventually(t, "the deletion of "+typ, func(context.Context) error {
			if r := g.AdminAPI.Do(http.MethodDelete, "/v1/cluster/types/"+typ+"?confirm="+typ, ""); r.Status != http.StatusNoContent {
				return fmt.Errorf("got %s", r)
			}
			return nil
		})
	}
	startWallets(t, redis.URL, 0)
	harness.Eventually(t, "the runs to be swept", func(context.Context) error {
		return none(slices.Concat(fields(redis, "workflow.review", "e:"), fields(redis, "workflow.review", "w:"), ordered(redis, "workflow.review", "")))
	})
}
