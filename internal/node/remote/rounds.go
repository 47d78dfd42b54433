package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/table"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// An endpoint cannot call the worker. So a handler that needs rows replies with its reads, and is run again from
// its start, with the answers to all its reads so far. Each reply has all of that run's writes, and its reads see them.

const (
	// maxRounds is how many replies of one turn may have reads.
	maxRounds      = 64
	maxAnswerBytes = 12 << 20
	// maxWrites lets a turn write each of its rows twice.
	maxWrites = 2 * table.MaxWrites
)

var (
	errWrites  = call.Errorf(call.CodeTooLarge, "one turn may write %d rows, in %d writes; spread the work over several", table.MaxWrites, maxWrites)
	errRounds  = call.Errorf(call.CodeTooLarge, "a remote handler may ask for rows %d times in one turn; read a range with one scan, or several keys in one reply", maxRounds)
	errAnswers = call.Errorf(call.CodeTooLarge, "the answers to a remote handler's reads may have %d bytes in one turn; give the scan a limit, and go on in another call", maxAnswerBytes)
	errStrayed = errors.New("the reply's writes do not begin with those of the turn's earlier reply; " +
		"repeat them all, and let a handler that reads after it writes depend on nothing but its turn")
)

// skew says that an endpoint and the manifest that the worker follows do not fit, as they may not during a deploy.
type skew struct {
	// what completes "the endpoint …".
	what string
}

func (s *skew) Error() string { return "the endpoint " + s.what }

// waitOut turns a skew into an outage, so that it uses up no attempts, and leaves any other error as it is.
func (e *endpoint) waitOut(ctx context.Context, posted *turn, err error) error {
	if s, ok := errors.AsType[*skew](err); ok {
		return e.unanswered(ctx, posted, terms{}, &outage{what: s.what, cause: errors.New("that passes in a deploy, and is a mistake otherwise")})
	}
	return err
}

// run posts an entity's turn until the handler has all that it reads, and gives the turn its writes.
func (e *endpoint) run(ctx context.Context, t *entity.Turn, spec *typeSpec, posted turn, terms terms) (*reply, error) {
	var err error
	if posted.LastKeys, err = lastKeys(t, spec, posted.Kind); err != nil {
		return nil, err
	}
	terms.reads = true
	c := rounds{turn: t, spec: spec, posted: &posted}
	for {
		r, err := e.post(ctx, posted, terms)
		if err != nil {
			return nil, err
		} else if err := c.take(r); err != nil {
			return nil, e.waitOut(ctx, &posted, err)
		} else if len(r.Reads) == 0 {
			return r, nil
		}
	}
}

// lastKeys lets a handler know the key of a row that it appends, with no read.
func lastKeys(t *entity.Turn, spec *typeSpec, kind string) (map[string]uint64, error) {
	if len(spec.tables) == 0 || !commits(kind) {
		return nil, nil
	}
	keys := map[string]uint64{}
	for name, tb := range spec.tables {
		last, err := t.LastRowKey(tb)
		if err != nil {
			return nil, err
		} else if last > 0 {
			keys[name] = last
		}
	}
	return keys, nil
}

func commits(kind string) bool { return kind == kindCommand || kind == kindStart || kind == kindStop }

// rounds is what the replies to one turn have done so far.
type rounds struct {
	turn   *entity.Turn
	spec   *typeSpec
	posted *turn

	written            []writeSpec
	count, answerBytes int
}

// take makes a reply's new writes, and then answers its reads. Where the runtime
// refuses one, it has broken the turn with its own error, which the caller gets.
func (c *rounds) take(r *reply) error {
	if len(r.Writes) < len(c.written) {
		return errStrayed
	} else if len(r.Writes) > maxWrites {
		return c.turn.Break(errWrites)
	}
	for i := range r.Writes {
		if w := &r.Writes[i]; i >= len(c.written) {
			if err := w.apply(c.turn, c.spec); err != nil {
				return fmt.Errorf("writes[%d], to table %.80q: %w", i, w.Table, err)
			}
		} else if !w.same(&c.written[i]) {
			return errStrayed
		}
	}
	c.written = r.Writes
	if c.count++; len(r.Reads) > 0 && c.count > maxRounds {
		return errRounds
	}
	for i := range r.Reads {
		a, err := r.Reads[i].answer(c.turn, c.spec)
		var encoded []byte
		if err == nil {
			encoded, err = json.Marshal(a)
		}
		if err != nil {
			return fmt.Errorf("reads[%d], of table %.80q: %w", i, r.Reads[i].Table, err)
		}
		if c.answerBytes += len(encoded); c.answerBytes > maxAnswerBytes {
			return errAnswers
		}
		c.posted.Answers = append(c.posted.Answers, encoded)
	}
	return nil
}
