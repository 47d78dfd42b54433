// Command reference is the yardstick of the benchmarks: the least that a chi
// service on go-redis can do for a counter. It answers a gateway's two counter
// routes with one INCR or GET each, so that both get the very same requests.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/redis/go-redis/v9"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:0", "address to listen on")
	redisURL := flag.String("redis", "", "URL of the Redis to count in")
	flag.Parse()
	options, err := redis.ParseURL(*redisURL)
	if err != nil {
		log.Fatalf("-redis: %v", err)
	}
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, routes(redis.NewClient(options))))
}

func routes(client *redis.Client) http.Handler {
	key := func(r *http.Request) string { return "reference:" + chi.URLParam(r, "id") }
	router := chi.NewRouter()
	router.Post("/v1/entities/counter/{id}/add", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		value, err := client.Incr(r.Context(), key(r)).Result()
		answer(w, value, err)
	})
	router.Get("/v1/entities/counter/{id}", func(w http.ResponseWriter, r *http.Request) {
		value, err := client.Get(r.Context(), key(r)).Int64()
		answer(w, value, err)
	})
	return router
}

func answer(w http.ResponseWriter, value int64, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"value":%d}`, value)
}
