// Command peers serves the benchmarks' counters, wallets or workflows in the ways that one
// might choose instead of Shardkeel. A benchmark's flag -peers builds and runs it.
// It is a module of its own, so that users of Shardkeel never depend on it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/redis/go-redis/v9"
)

const (
	maxBody = 1024
	roles   = "watch, actor-member, actor-front, postgres-transaction, postgres-function or dbos"
)

// counters is what a peer does for the two routes.
type counters interface {
	add(ctx context.Context, id string, by int64) (int64, error)
	get(ctx context.Context, id string) (int64, error)
}

func main() {
	role := flag.String("role", "", roles)
	redisURL := flag.String("redis", "", "URL of the Redis to count in")
	postgresURL := flag.String("postgres", "", "URL of an empty database for the wallets or the workflows")
	flag.Parse()
	if movers[*role] != nil {
		log.Fatal(serveWallets(*role, *postgresURL))
	}
	if *role == "dbos" {
		log.Fatal(serveWorkflows(*postgresURL))
	}
	log.Fatal(run(*role, *redisURL))
}

func run(role, redisURL string) error {
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return fmt.Errorf("-redis: %w", err)
	}
	switch role {
	case "watch":
		return serve(watched{redis.NewClient(options)})
	case "actor-member":
		if err := startMember(redis.NewClient(options)); err != nil {
			return err
		}
		fmt.Println("member up")
		select {}
	case "actor-front":
		front, err := startFront()
		if err != nil {
			return err
		}
		return serve(front)
	default:
		return fmt.Errorf("there is no role %q; use %s", role, roles)
	}
}

func serve(c counters) error {
	router := chi.NewRouter()
	router.Post("/v1/entities/counter/{id}/add", func(w http.ResponseWriter, r *http.Request) {
		var in struct{ By int64 }
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		value, err := c.add(r.Context(), chi.URLParam(r, "id"), in.By)
		answer(w, value, err)
	})
	router.Get("/v1/entities/counter/{id}", func(w http.ResponseWriter, r *http.Request) {
		value, err := c.get(r.Context(), chi.URLParam(r, "id"))
		answer(w, value, err)
	})
	return listen(router)
}

func listen(router http.Handler) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	return http.Serve(listener, router)
}

func answer(w http.ResponseWriter, value int64, err error) { answerWith(w, err, `{"value":%d}`, value) }

func answerWith(w http.ResponseWriter, err error, format string, values ...any) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, format, values...)
}

// stored takes an absent counter for 0.
func stored(get *redis.StringCmd) (int64, error) {
	value, err := get.Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return value, err
}
