package builtin

import (
	"math"
	"net/http"

	sk "github.com/shardkeel/shardkeel"
)

type sequenceState Count

var (
	// Sequence is a singleton that never gives a number twice.
	Sequence = sk.Singleton[sequenceState]("sequence")
	// SequenceNext gives the next number, from 1. A call whose outcome is
	// unknown may have used one up.
	SequenceNext = sk.SingletonCommand[sk.None, Count](Sequence, "next", sk.Public)
	// SequenceView gives the last number that was used.
	SequenceView = sk.SingletonView[Count](Sequence)
)

func hostSequence(app *sk.App) {
	SequenceNext.Handle(app, next)
	SequenceView.Handle(app, func(_ *sk.Turn, s *sequenceState) (Count, error) { return Count(*s), nil })
}

func next(_ *sk.Turn, s *sequenceState, _ sk.None) (Count, error) {
	// No number of calls gets here, but a state that was written by other means can.
	if s.Value == math.MaxInt64 {
		return Count{}, sk.Reject(http.StatusConflict, "overflow", "the sequence has used every positive 64-bit integer")
	}
	s.Value++
	return Count(*s), nil
}
