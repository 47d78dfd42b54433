package shard

import (
	"slices"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// Plan checks a transaction's steps against the catalog, groups them by entity, and addresses the request to the
// entity that sorts last. A stored transaction keeps the address that it has, since its receipt lies there.
func (c *Caller) Plan(req *call.Request) *call.Error {
	v, steps := c.watcher.View(), req.Transaction.Steps
	if err := call.CheckSteps(steps); err != nil {
		return err
	} else if v == nil {
		return errNoView
	}
	parts, reads, nulls := make([]call.Part, 0, len(steps)), true, false
	for i, step := range steps {
		step.Index = i
		entry, err := lookUpStep(v, &step, req.External)
		if err == nil && entry.Space.Shape.IsLocal() && (req.Delivery.ID == "" || step.Name() == req.Type) {
			// A stored one goes on to its receipt, if it can have one, since an earlier delivery may have committed.
			err = rejectLocal(step.Name())
		}
		if err != nil {
			return err.At(i)
		}
		member := call.Member{Prefix: entry.Space.Prefix, ID: step.ID}
		at, found := slices.BinarySearchFunc(parts, member, func(p call.Part, m call.Member) int { return p.Compare(m) })
		if !found {
			parts = slices.Insert(parts, at, call.Part{Member: member})
		}
		method := entry.Methods[step.Method]
		parts[at].Steps, parts[at].Timeout = append(parts[at].Steps, step), parts[at].Timeout+method.Timeout
		reads, nulls = reads && step.Kind.Reads(), nulls || method.NullsAreData
	}

	req.Transaction = &call.Transaction{Parts: parts, NullsAreData: nulls}
	if req.Delivery.ID != "" {
		return keepLast(v, req)
	}
	last := req.Transaction.Own()
	req.Type, req.ID, req.Singleton, req.Kind, req.Method = last.Steps[0].Name(), last.ID, last.ID == "", call.Transact, call.Transact.Method()
	if reads {
		req.Kind, req.Key = call.Survey, call.Key{}
	} else if req.Key.Value != "" || !req.External {
		names := make([]string, 0, 2*len(parts))
		for _, p := range parts {
			names = append(names, p.Prefix, p.ID)
		}
		req.Key.Set = record.Digest(names...)
	}
	return nil
}

// keepLast moves the part of the request's entity to the end. It is elsewhere only if its sender did not know some type's prefix.
func keepLast(v *membership.View, req *call.Request) *call.Error {
	entry, err := lookUp(v, req)
	if err != nil {
		return err
	}
	parts := req.Transaction.Parts
	at := slices.IndexFunc(parts, func(p call.Part) bool { return p.Member == call.Member{Prefix: entry.Space.Prefix, ID: req.ID} })
	if at < 0 {
		return call.Errorf(call.CodeInvalidRequest, "the stored transaction has no step for the entity that is to decide it")
	}
	last := parts[at]
	req.Transaction.Parts = append(slices.Delete(parts, at, at+1), last)
	return nil
}

// lookUpStep is lookUp for a step, whose kind it fills in.
func lookUpStep(v *membership.View, step *call.Step, external bool) (*membership.Entry, *call.Error) {
	req := call.Request{Type: step.Name(), Singleton: step.Singleton != "", Method: step.Method, Kind: step.Kind, External: external}
	switch {
	case flow.Own(req.Type):
		return nil, call.Errorf(call.CodeUnknownType, "%q is a workflow's, and takes no part in a transaction", req.Type)
	case step.Method == call.EventsMethod:
		return nil, call.Errorf(call.CodeUnknownMethod, "%q is not a method, and a transaction cannot follow events", step.Method)
	case step.Kind == 0 || step.Method == call.ViewMethod || step.Method == call.DeleteMethod:
		req.Kind = kindOf(v, req.Type, req.Method)
	}
	entry, err := lookUp(v, &req)
	if other := v.Catalog[req.Type]; err != nil && other != nil && other.Space.Shape == record.Singleton && !req.Singleton {
		err = call.Errorf(call.CodeUnknownType, `%q is a singleton; name it with "singleton", and give no "type" or "id"`, req.Type)
	}
	step.Kind = req.Kind
	return entry, err
}

func rejectLocal(typ string) *call.Error {
	err := call.LocalStep(typ)
	err.Rejected = true
	return err
}
