package remote

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxDetailBytes = 4096
	// maxListed is the runtime's limit on a turn's effects. It is applied while
	// decoding too, since "{}," would otherwise grow some fifty times in memory.
	maxListed = 1024
)

// reply is an endpoint's answer to a turn.
type reply struct {
	// It has one of these five.
	Result     jsontext.Value `json:"result"`
	Rejection  *call.Cause    `json:"rejection"`
	RetryAfter *int64         `json:"retry_after_ms"`
	Failure    *failure       `json:"failure"`
	Reads      list[readSpec] `json:"reads"`

	State   jsontext.Value `json:"state"`
	Command *commandSpec   `json:"command"`
	Writes  writeList      `json:"writes"`
	Indexes indexList      `json:"indexes"`

	CancelSends  list[string]          `json:"cancel_sends"`
	CancelTimers list[string]          `json:"cancel_timers"`
	Timers       list[timerSpec]       `json:"timers"`
	Sends        list[sendSpec]        `json:"sends"`
	Transactions list[transactionSpec] `json:"transactions"`
	Events       list[eventSpec]       `json:"events"`
	ExpireAt     *string               `json:"expire_at"`
	Delete       bool                  `json:"delete"`
	Erase        *eraseSpec            `json:"erase"`
}

type eraseSpec struct {
	Force bool `json:"force"`
}

// failure is a handler's own word that it has failed. Its detail is for the log.
type failure struct {
	Detail string `json:"detail"`
	Final  bool   `json:"final"`
}

func (f *failure) Error() string { return "the remote handler says: " + clip(f.Detail) }

// list is an array of at most maxListed elements.
type list[T any] []T

func (l *list[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeList(dec, (*[]T)(l), maxListed)
}

// writeList keeps one write too many, so that its turn fails as it does at any limit of a table.
type writeList []writeSpec

func (l *writeList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeUpTo(dec, (*[]writeSpec)(l), maxWrites+1, dec.SkipValue)
}

// indexList has room for the indexes of two manifests.
type indexList []indexed

func (l *indexList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeList(dec, (*[]indexed)(l), 2*maxIndexes)
}

// decodeList stops at the first element too many.
func decodeList[T any](dec *jsontext.Decoder, l *[]T, limit int) error {
	return decodeUpTo(dec, l, limit, func() error { return fmt.Errorf("it has more than %d elements", limit) })
}

// decodeUpTo calls beyond for each element too many.
func decodeUpTo[T any](dec *jsontext.Decoder, l *[]T, limit int, beyond func() error) error {
	if token, err := dec.ReadToken(); err != nil || token.Kind() == 'n' {
		return err
	} else if token.Kind() != '[' {
		return errors.New("it is not an array")
	}
	for dec.PeekKind() != ']' {
		if len(*l) == limit {
			if err := beyond(); err != nil {
				return err
			}
			continue
		}
		var element T
		if err := json.UnmarshalDecode(dec, &element); err != nil {
			return err
		}
		*l = append(*l, element)
	}
	_, err := dec.ReadToken()
	return err
}

// decodeReply refuses unknown members, since a misspelt "sends" would commit a debit without its credit.
func decodeReply(data []byte, into any) error {
	err := scan(data, false)
	if err == nil {
		err = json.Unmarshal(data, into, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return fmt.Errorf("read the endpoint's reply: %.400s", err.Error())
	}
	return nil
}

// parseReply returns all but a result and reads as an error: a *call.Error, or one that holds a *failure.
func parseReply(data []byte) (*reply, error) {
	r := new(reply)
	err := decodeReply(data, r)
	const outcomes = "result, reads, rejection, retry_after_ms and failure"
	switch others := count(len(r.Reads) > 0, r.Rejection != nil, r.RetryAfter != nil, r.Failure != nil); {
	case err != nil:
		return nil, err
	case others == 0 && len(r.Result) == 0:
		return nil, errors.New("the endpoint's reply has none of " + outcomes)
	case others == 0:
		return r, nil
	case others > 1 || given(r.Result):
		return nil, errors.New("the endpoint's reply has more than one of " + outcomes)
	case len(r.Reads) > 0:
		return r, nil
	case r.Failure != nil && r.Failure.Final:
		return nil, &call.Final{Err: r.Failure}
	case r.Failure != nil:
		return nil, r.Failure
	case r.RetryAfter != nil && *r.RetryAfter < 0:
		return nil, fmt.Errorf("the endpoint's retry_after_ms is %d; make it 0 or more", *r.RetryAfter)
	case r.RetryAfter != nil:
		return nil, call.Later(millis(min(*r.RetryAfter, call.MaxPause.Milliseconds())))
	}
	c := r.Rejection
	if err := checkRejection(*c); err != nil {
		return nil, fmt.Errorf("read the endpoint's reply: %w", err)
	}
	return nil, &call.Error{Status: c.Status, Code: c.Code, Detail: clip(c.Detail), Rejected: true}
}

func checkRejection(c call.Cause) error {
	switch {
	case c.Status < 400 || c.Status > 499:
		return fmt.Errorf("a rejection has status %d; use 400 to 499", c.Status)
	case c.Step != nil:
		return errors.New("a rejection has a step, which only the worker can tell; leave it out")
	// Codes label metrics, where "ok" counts successes.
	case c.Code == "" || c.Code == "ok" || len(c.Code) > 64 || strings.ContainsFunc(c.Code, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("%.80q cannot be a rejection's code; use a word such as insufficient_funds", c.Code)
	}
	return nil
}

func clip(detail string) string {
	return strings.ToValidUTF8(detail[:min(len(detail), maxDetailBytes)], "")
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func given(v jsontext.Value) bool { return len(v) > 0 && v.Kind() != 'n' }

func (r *reply) hasEffects() bool {
	return len(r.CancelTimers)+len(r.Timers)+len(r.CancelSends)+len(r.Sends)+len(r.Transactions)+len(r.Events)+len(r.Writes) > 0 || r.ExpireAt != nil || r.Delete || r.Erase != nil
}
