// Package retry sends a request again where that cannot apply it twice.
//
// A read and a write with an idempotency key can always be sent again. Any other
// write can only while every attempt is known to have had no effect: it found no
// connection, or a gateway's own problem said so. A status alone proves nothing,
// since a proxy may give it for a request that it has passed on.
package retry

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/client/internal/redirect"
)

const (
	keyHeader = "Idempotency-Key"

	firstPause = 100 * time.Millisecond
	lastPause  = 2 * time.Second

	// No cluster takes or gives a value of more than 32 MiB. A longer request
	// is sent once, and the rest of a longer answer is left to its reader.
	maxHeldBytes = 33 << 20
)

// Do sends req as the plan in its context says.
func Do(doer redirect.Doer, req *http.Request) (*http.Response, error) {
	plan := PlanOf(req.Context())
	if plan.Limit <= 0 || plan.kind == probe {
		return redirect.Do(doer, req)
	}
	c := &call{doer: doer, plan: plan, req: req.Clone(req.Context())}
	if req.Body != nil {
		stop := context.AfterFunc(req.Context(), func() { _ = req.Body.Close() }) // a pipe may block
		body, rest, err := hold(req.Body)
		stop()
		if err != nil {
			return nil, fmt.Errorf("nothing was sent: read the request's body: %w", err)
		}
		if rest != nil {
			c.req.Body = rest
			return redirect.Do(doer, c.req)
		}
		c.body = body
	}
	c.keyed = plan.kind == takesKey && req.Header.Values(keyHeader) != nil
	if plan.kind == takesKey && !c.keyed && !localTypes.has(plan.entityType) {
		c.req.Header.Set(keyHeader, rand.Text())
		c.keyed, c.madeKey = true, true
	}
	return c.run()
}

// hold reads and closes a body. If it is too long for that, rest stands in its place.
func hold(body io.ReadCloser) (whole []byte, rest io.ReadCloser, err error) {
	whole, err = io.ReadAll(io.LimitReader(body, maxHeldBytes+1))
	if err == nil && len(whole) > maxHeldBytes {
		return nil, struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(whole), body), body}, nil
	}
	_ = body.Close()
	return whole, nil, err
}

// A call is all the attempts at one request.
type call struct {
	doer           redirect.Doer
	plan           *Plan
	req            *http.Request
	body           []byte
	keyed, madeKey bool

	// unsure says that an attempt at a write may have taken effect, or still may.
	// Only a success or a replay then tells what became of the call.
	unsure bool
	// confirmed says that the one attempt to confirm a refusal has been made.
	confirmed bool
}

func (c *call) run() (*http.Response, error) {
	ctx, end := c.req.Context(), c.end()
	for pauses := 0; ; {
		a := try(c.doer, c.req, c.body)
		if c.madeKey && a.problem.Key == keyNeeded {
			a.makeUnknown()
		}
		wasUnsure := c.unsure || a.resent && c.plan.kind != read
		c.unsure = wasUnsure || a.mayHaveApplied && c.plan.kind != read
		refused := c.madeKey && a.problem.Key == keyRefused
		if refused && a.problem.Code == "invalid_request" { // the whole type's refusal, unlike "busy"
			localTypes.add(c.plan.entityType)
		}
		switch {
		case a.final:
			return a.resp, nil
		case refused && !c.unsure:
			c.dropKey()
			continue
		case a.passing && (c.keyed || !c.unsure):
			if Pause(ctx, pauses, After(a.resp), end) {
				pauses++
				continue
			}
		case c.keyed && wasUnsure && !c.confirmed && a.mayBeRejection() && time.Now().Before(end):
			// A handler's rejection settles the key, and a refusal on the way to the handler
			// does not. They look alike, but only the first comes back as a replay.
			c.confirmed = true
			continue
		}
		return a.report(ctx, wasUnsure)
	}
}

func (c *call) dropKey() {
	c.req.Header.Del(keyHeader)
	c.keyed, c.madeKey = false, false
}

// end is the time after which no attempt begins.
func (c *call) end() time.Time {
	limit := c.plan.Limit
	if client, ok := c.doer.(*http.Client); ok && client.Timeout > 0 {
		limit = min(limit, client.Timeout)
	}
	if deadline, ok := c.req.Context().Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	return time.Now().Add(limit)
}

// Pause waits for least, and then for a time that doubles with the pauses before it. That has a random part,
// because one fault fails many calls at once. It returns false if ctx ends, and at once if it would last past end.
func Pause(ctx context.Context, before int, least time.Duration, end time.Time) bool {
	d := min(firstPause<<min(before, 10), lastPause)
	d = least + d/2 + mathrand.N(d/2)
	if !end.IsZero() && d >= time.Until(end) {
		return false
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
