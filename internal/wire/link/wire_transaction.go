package link

import (
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// The names and ids of a transaction travel as strings, since its client has checked them against the catalog.

func encodeTransaction(t *call.Transaction) *linkpb.Transaction {
	if t == nil {
		return nil
	}
	out := &linkpb.Transaction{Parts: make([]*linkpb.Part, len(t.Parts)), Attempt: t.Attempt, LastPrefix: t.Last.Prefix, LastId: t.Last.ID, Lasting: t.Lasting}
	out.HeldBytes, out.NullsAreData = int64(t.HeldBytes), t.NullsAreData
	for i := range t.Parts {
		p := &t.Parts[i]
		steps := make([]*linkpb.Step, len(p.Steps))
		for j := range p.Steps {
			s := &p.Steps[j]
			steps[j] = &linkpb.Step{Index: uint32(s.Index), Kind: uint32(s.Kind), Method: s.Method, Input: s.Input, IfMatch: []byte(s.IfMatch)}
		}
		out.Parts[i] = &linkpb.Part{Prefix: p.Prefix, Id: p.ID, Steps: steps, TimeoutMicros: p.Timeout.Microseconds()}
	}
	return out
}

func decodeTransaction(t *linkpb.Transaction) *call.Transaction {
	if t == nil {
		return nil
	}
	out := &call.Transaction{Parts: make([]call.Part, len(t.Parts)), Attempt: t.Attempt, Last: call.Member{Prefix: t.LastPrefix, ID: t.LastId}, Lasting: t.Lasting}
	out.HeldBytes, out.NullsAreData = int(t.HeldBytes), t.NullsAreData
	for i, p := range t.Parts {
		steps := make([]call.Step, len(p.Steps))
		for j, s := range p.Steps {
			steps[j] = call.Step{Index: int(s.Index), Kind: call.Kind(s.Kind), Method: s.Method, Input: s.Input, IfMatch: string(s.IfMatch)}
		}
		out.Parts[i] = call.Part{Member: call.Member{Prefix: p.Prefix, ID: p.Id}, Steps: steps, Timeout: micros(p.TimeoutMicros)}
	}
	return out
}

func encodeRuling(r *call.Ruling) *linkpb.Ruling {
	if r == nil {
		return nil
	}
	return &linkpb.Ruling{Attempt: []byte(r.Attempt), Intent: []byte(r.Intent), Verdict: uint32(r.Verdict), Urgency: uint32(r.Urgency)}
}

func decodeRuling(r *linkpb.Ruling) *call.Ruling {
	if r == nil {
		return nil
	}
	return &call.Ruling{Attempt: string(r.GetAttempt()), Intent: string(r.GetIntent()), Verdict: call.Verdict(r.GetVerdict()), Urgency: call.Urgency(r.GetUrgency())}
}

func encodeVote(v *call.Vote) *linkpb.Vote {
	if v == nil {
		return nil
	}
	out := &linkpb.Vote{Intent: v.Intent, Writes: v.Writes, Indexed: v.Indexed, Unauthorized: v.Unauthorized, HeldBytes: int64(v.Bytes)}
	for _, r := range v.Results {
		out.Results, out.Versions = append(out.Results, r.Result), append(out.Versions, []byte(r.Version))
	}
	return out
}

func decodeVote(v *linkpb.Vote) *call.Vote {
	if v == nil {
		return nil
	}
	out := &call.Vote{Intent: v.Intent, Writes: v.Writes, Indexed: v.Indexed, Unauthorized: v.Unauthorized, Bytes: int(v.HeldBytes)}
	for i := range min(len(v.Results), len(v.Versions)) {
		out.Results = append(out.Results, call.Result{Result: v.Results[i], Version: string(v.Versions[i])})
	}
	return out
}

func decodeStep(step *uint32) *int {
	if step == nil {
		return nil
	}
	return new(int(*step))
}
