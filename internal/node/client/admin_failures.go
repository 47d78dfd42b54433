package client

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// askWorkers gives each live worker a request for statistics, and returns the answers and the workers that gave none.
func askWorkers[T any](ctx context.Context, c *Client, v *membership.View, req call.Request) (answers []T, silent []*record.Member) {
	live := v.Live()
	answers, answered := make([]T, len(live)), make([]bool, len(live))
	req.Kind, req.Deadline = call.Stats, time.Now().Add(statsTimeout)
	var asking sync.WaitGroup
	for i, m := range live {
		asking.Go(func() {
			reply := c.receptionist.CallMember(ctx, m.UID, &call.Envelope{Request: req})
			answered[i] = reply.Err == nil && json.Unmarshal(reply.Body, &answers[i]) == nil
		})
	}
	asking.Wait()
	for i, m := range live {
		if !answered[i] {
			silent = append(silent, m)
		}
	}
	return answers, silent
}

// Failures returns the latest failures that the live workers remember, of one type or service or, where that is empty, of all.
func (c *Client) Failures(ctx context.Context, name string, limit int) (admin.FailureList, *call.Error) {
	list := admin.FailureList{Failures: []admin.Failure{}, Unanswered: []string{}}
	v, err := c.view()
	if err != nil {
		return list, err
	}
	answers, silent := askWorkers[[]admin.Failure](ctx, c, v, call.Request{Method: admin.AskFailures})
	for _, m := range silent {
		list.Unanswered = append(list.Unanswered, m.UID)
	}
	for _, f := range slices.Concat(answers...) {
		if name == "" || f.To.Type == name {
			list.Failures = append(list.Failures, f)
		}
	}
	slices.SortFunc(list.Failures, func(a, b admin.Failure) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.TraceID, b.TraceID)) })
	list.Failures = list.Failures[:min(len(list.Failures), limit)]
	return list, nil
}

// ForgetFailures has the workers that answer drop what they remember of an entity's failures.
func (c *Client) ForgetFailures(ctx context.Context, typ, id string) {
	askWorkers[any](ctx, c, c.watcher.View(), call.Request{Method: admin.ForgetFailures, Target: typ, ID: id})
}
