package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"os"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/go-chi/chi/v5"
)

// three has each step add one, as the workflow of that name in bench/flowworker does.
func three(ctx dbos.Context, n int) (_ int, err error) {
	for _, step := range []string{"first", "second", "third"} {
		n, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return n + 1, nil }, dbos.WithStepName(step))
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// serveWorkflows answers a gateway's route for a start that waits for the run's end. The run
// is made in this process and through no queue, so nothing polls for it or for its result.
func serveWorkflows(url string) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: url, Logger: logger})
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(engine, three)
	if err := dbos.Launch(engine); err != nil {
		return err
	}

	router := chi.NewRouter()
	router.Post("/v1/workflows/three/{id}", func(w http.ResponseWriter, r *http.Request) {
		var n int
		var run dbos.WorkflowHandle[int]
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&n)
		if err == nil {
			run, err = dbos.RunWorkflow(engine, three, n, dbos.WithWorkflowID(chi.URLParam(r, "id")))
		}
		if err == nil {
			n, err = run.GetResult()
		}
		answerWith(w, err, `{"status":"done","result":%d}`, n)
	})
	return listen(router)
}
