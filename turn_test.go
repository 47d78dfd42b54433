package shardkeel

import (
	"errors"
	"testing"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

type number struct {
	N int64 `json:"n"`
}

func adder(kind call.Kind) entity.Handler {
	m := declare[number, number](Entity[string, number]("number").decl, "add", kind)
	return methodHandler(nil, m, func(_ *Turn, s *number, in number) (number, error) {
		s.N += in.N
		return *s, nil
	})
}

// Only a gateway sends query strings, so no test through a Cluster covers them.
func TestQueryFromAURL(t *testing.T) {
	run := adder(call.Query)
	state, result, err := run(&entity.Turn{Input: []byte("n=2"), FromURL: true}, []byte(`{"n":1}`))
	if state != nil || string(result) != `{"n":3}` || err != nil {
		t.Errorf("got %s, %s, %v", state, result, err)
	}
	_, _, err = run(&entity.Turn{Input: []byte("n=x"), FromURL: true}, nil)
	if e, ok := errors.AsType[*call.Error](err); !ok || e.Code != call.CodeInvalidInput {
		t.Errorf("got %v", err)
	}
}

func BenchmarkTurn(b *testing.B) {
	run, turn, state := adder(call.Command), &entity.Turn{Input: []byte(`{"n":2}`)}, []byte(`{"n":12345}`)
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := run(turn, state); err != nil {
			b.Fatal(err)
		}
	}
}
