package remote

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxRejections = 64
	// slack is what the runtime allows beyond a handler's own time-out. So the request ends
	// first, and an outage is told from a handler that is too slow.
	slack = time.Second
)

// handlerSpec is what an entity's method and a service's message have in common.
type handlerSpec struct {
	Input      jsontext.Value `json:"input"`
	Output     jsontext.Value `json:"output"`
	Timeout    *int64         `json:"timeout_ms"`
	Retry      *retrySpec     `json:"retry"`
	Rejections []call.Cause   `json:"rejections"`

	schema inputSchema
	// These are zero where the worker's settings hold.
	timeout time.Duration
	retry   call.Retrying
}

type retrySpec struct {
	Attempts int   `json:"attempts"`
	For      int64 `json:"for_ms"`
	First    int64 `json:"first_ms"`
	Longest  int64 `json:"longest_ms"`
}

// prepare checks the declaration, and fills in the fields that follow from it.
func (h *handlerSpec) prepare(name string) (err error) {
	if h.schema, err = prepareMethod(name, h.Input, h.Output); err != nil {
		return err
	}
	return cmp.Or(h.preparePolicy(), h.prepareRejections())
}

// preparePolicy is the part that a workflow's step has too.
func (h *handlerSpec) preparePolicy() (err error) {
	if h.Timeout != nil {
		if most := call.MaxTimeout.Milliseconds(); *h.Timeout < 1 || *h.Timeout > most {
			return fmt.Errorf("timeout_ms is %d; make it 1 to %d", *h.Timeout, most)
		}
		h.timeout = millis(*h.Timeout)
	}
	if h.Retry != nil {
		if h.retry, err = h.Retry.policy(); err != nil {
			return fmt.Errorf("its retry is not valid: %w", err)
		}
	}
	return nil
}

func (r *retrySpec) policy() (call.Retrying, error) {
	for _, n := range []int64{r.For, r.First, r.Longest} {
		if n < 0 || n > maxMillis {
			return call.Retrying{}, fmt.Errorf("%d ms is out of range; for_ms is up to 366 days, and a pause up to 30", n)
		}
	}
	policy := call.Retrying{Attempts: r.Attempts, For: millis(r.For), First: millis(r.First), Longest: millis(r.Longest), Jitter: true}
	return policy, policy.Check()
}

// prepareRejections sorts them, so that manifests with one digest publish one description.
func (h *handlerSpec) prepareRejections() error {
	if len(h.Rejections) > maxRejections {
		return fmt.Errorf("it declares %d rejections; declare at most %d", len(h.Rejections), maxRejections)
	}
	order := func(a, b call.Cause) int { return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(a.Code, b.Code)) }
	slices.SortFunc(h.Rejections, order)
	for i, c := range h.Rejections {
		if err := checkRejection(c); err != nil {
			return err
		}
		if i > 0 && order(c, h.Rejections[i-1]) == 0 {
			return fmt.Errorf("the rejection %d %s is declared twice; keep one", c.Status, c.Code)
		}
		h.Rejections[i].Detail = clip(c.Detail)
	}
	return nil
}

// allowance is the time that the runtime gives a handler which other requests
// may precede for so long. It is zero where the worker's settings hold.
func (h *handlerSpec) allowance(preceded time.Duration) time.Duration {
	if h.timeout == 0 {
		return 0
	}
	return preceded + h.timeout + slack
}
