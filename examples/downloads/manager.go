package main

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

const (
	maxQueued = 1000
	maxActive = 4
	pollEvery = 100 * time.Millisecond
)

type queue struct {
	Names []FileName `json:"names"`
}

// Job names a download that has been started.
type Job struct {
	Name FileName `json:"name"`
}

// Backlog is the unfinished downloads, oldest first, and the manager's host.
type Backlog struct {
	Names []FileName `json:"names"`
	Node  string     `json:"node"`
}

// DownloadManager is a singleton, because the limit on active downloads is the
// whole cluster's. It is thin: it knows names, and sees no byte of a file.
var (
	DownloadManager = sk.Singleton[queue]("download-manager")
	Enqueue         = sk.SingletonCommand[Job, sk.None](DownloadManager, "enqueue", sk.Public)
	Dequeue         = sk.SingletonCommand[Job, sk.None](DownloadManager, "dequeue")
	List            = sk.SingletonQuery[sk.None, Backlog](DownloadManager, "list", sk.Public)
)

var drivers = sk.NewDispatcher("drivers", maxActive, maxActive)

func hostManager(app *sk.App, node string) {
	Enqueue.Handle(app, func(_ *sk.Turn, q *queue, job Job) (sk.None, error) {
		switch {
		case slices.Contains(q.Names, job.Name):
		case len(q.Names) >= maxQueued:
			return sk.None{}, sk.Reject(http.StatusTooManyRequests, "queue_full", "too many downloads are waiting")
		default:
			q.Names = append(q.Names, job.Name)
		}
		return sk.None{}, nil
	})
	Dequeue.Handle(app, func(_ *sk.Turn, q *queue, job Job) (sk.None, error) {
		q.Names = slices.DeleteFunc(q.Names, func(name FileName) bool { return name == job.Name })
		return sk.None{}, nil
	})
	List.Handle(app, func(_ *sk.Turn, q *queue, _ sk.None) (Backlog, error) {
		return Backlog{Names: q.Names, Node: node}, nil
	})
	DownloadManager.Background(app, supervise)
}

// supervise keeps a child task on each of the oldest downloads. The children
// stop with this run, and the next run starts its own from the stored queue.
func supervise(b *sk.Background) error {
	var active sync.Map
	for pause(b.Context(), pollEvery) {
		backlog, err := List.Call(b.Context(), b.Cluster(), sk.None{})
		if err != nil {
			return err // The runtime starts supervise again, with back-off.
		}
		for _, name := range backlog.Names[:min(len(backlog.Names), maxActive)] {
			if _, driven := active.LoadOrStore(name, true); driven {
				continue
			}
			err := sk.Go(b, drivers, func(ctx context.Context) error {
				defer active.Delete(name)
				// The name stays queued after a failure, so a later round tries again.
				if err := drive(ctx, b.Cluster(), name); err != nil && ctx.Err() == nil {
					slog.Warn("download interrupted", "name", name, "error", err)
					pause(ctx, time.Second)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return b.Context().Err()
}

func drive(ctx context.Context, cluster *sk.Cluster, name FileName) error {
	for {
		progress, err := Advance.Call(ctx, cluster, name, sk.None{})
		if err != nil {
			return err
		}
		if progress.done() {
			_, err := Dequeue.Call(ctx, cluster, Job{Name: name})
			return err
		}
	}
}
