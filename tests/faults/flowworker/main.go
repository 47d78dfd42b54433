// Command flowworker hosts bookings, which take a seat, are charged, and wait for approval.
//
// FLOW_CARDS_URL is where their steps go, and FLOW_TIMEOUT how long they wait. With
// FLOW_VERSION=2 they have the step "screen" in place of "note".
package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type order struct {
	Cents int `json:"cents"`
}

type seats struct {
	Count int `json:"count"`
}

type verdict struct {
	OK bool `json:"ok"`
}

var (
	hall = sk.Entity[string, seats]("hall")
	_    = sk.DefineView(hall, func(_ *sk.Turn, s *seats) (seats, error) { return *s, nil })
	take = sk.DefineCommand(hall, "take", sk.NoResult(func(_ *sk.Turn, s *seats, in seats) error {
		s.Count += in.Count
		return nil
	}))

	booking = sk.Workflow[order, verdict]("booking", sk.Public)
	approve = sk.Signal[verdict](booking, "approve", sk.Public)
)

func main() {
	timeout, err := time.ParseDuration(cmp.Or(os.Getenv("FLOW_TIMEOUT"), "1h"))
	if err != nil {
		panic(err)
	}
	first := "note"
	if os.Getenv("FLOW_VERSION") == "2" {
		first = "screen"
	}
	sk.Main(func(app *sk.App) {
		app.Host(hall)
		booking.Handle(app, func(w *sk.Flow, o order) (verdict, error) { return book(w, o, first, timeout) })
	})
}

func book(w *sk.Flow, o order, first string, timeout time.Duration) (verdict, error) {
	if _, err := take.Do(w, "take", "main", seats{1}); err != nil {
		return verdict{}, err
	}
	w.Undo("take", func(w *sk.Flow) error {
		_, err := take.Do(w, "put back", "main", seats{-1})
		return err
	})
	if first != "note" {
		w.Dropped("note")
	}
	if err := o.ask(w, first, http.MethodPut, ""); err != nil {
		return verdict{}, err
	}
	err := o.ask(w, "charge", http.MethodPost, "")
	w.Undo("charge", func(w *sk.Flow) error { return o.ask(w, "void", http.MethodDelete, w.KeyOf("charge")) })
	if err != nil {
		return verdict{}, err
	}
	return approve.Await(w, "approval", timeout, sk.LastChance)
}

// ask is a step at the provider, under its own key unless it is given one. The answer 418 ends the process.
func (o order) ask(w *sk.Flow, step, method, key string) error {
	_, err := sk.Run(w, step, func(ctx context.Context, a sk.Attempt) (sk.None, error) {
		body := fmt.Sprintf(`{"cents":%d,"step":%q,"attempt":%d}`, o.Cents, step, a.Number())
		req, err := http.NewRequestWithContext(ctx, method, os.Getenv("FLOW_CARDS_URL"), strings.NewReader(body))
		if err != nil {
			return sk.None{}, err
		}
		req.Header.Set("Idempotency-Key", cmp.Or(key, a.Key()))
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return sk.None{}, err
		}
		if resp.StatusCode == http.StatusTeapot {
			os.Exit(3)
		}
		return sk.None{}, resp.Body.Close()
	}, sk.Timeout(5*time.Minute), sk.Retry{Attempts: 100})
	return err
}
