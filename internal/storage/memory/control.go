package memory

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

func (r *Redis) acquire(keys, args []string) []any {
	record := at(r.hashes, keys[0])
	token, count, _ := strings.Cut(record["#fence"], ":")
	seq, epoch, generation := number(count), number(record["#epoch"]), number(record["#generation"])
	switch {
	case generation > number(args[4]):
		return []any{int64(3), token, seq, epoch}
	case token == args[1]:
		return []any{int64(0), token, seq, epoch}
	case epoch > number(args[2]):
		return []any{int64(2), token, seq, epoch}
	case token != args[0]:
		return []any{int64(1), token, seq, epoch}
	}
	record["#fence"], record["#epoch"], record["#owner"] = fmt.Sprint(args[1], ":", seq), args[2], args[3]
	if generation < number(args[4]) {
		record["#generation"] = args[4]
	}
	return []any{int64(0), args[1], seq, number(args[2])}
}

func (r *Redis) local(keys, args []string) []any {
	record := at(r.hashes, keys[0])
	field, op, base, next := args[1], args[2], args[3], args[4]
	if stored := number(record["#generation"]); stored > number(args[0]) {
		return []any{int64(2), ""}
	} else if stored < number(args[0]) {
		_, seq, _ := strings.Cut(record["#fence"], ":")
		record["#generation"], record["#fence"] = args[0], "local:"+cmp.Or(seq, "0")
	}
	switch version, _, _ := strings.Cut(record[field], " "); {
	case op == "load":
		return []any{int64(0), record[field]}
	case op == "swap" && version != "" && version == next:
	case version != base:
		return []any{int64(1), ""}
	case op == "swap" && next == "":
		delete(record, field)
	case op == "swap":
		record[field] = args[5]
	}
	return []any{int64(0), ""}
}

func (r *Redis) timed(keys, args []string) []any {
	locks, now := at(r.hashes, keys[1]), time.Now().UnixMilli()
	op, name, run := args[0], args[1], args[2]
	expires, holder, _ := strings.Cut(locks[name], " ")
	switch {
	case holder != run && (op != "take" || number(expires) > now):
	case op == "take" && r.hashes[keys[0]]["lock/"+name] != args[4]:
	case op == "release":
		delete(locks, name)
	default:
		locks[name] = fmt.Sprint(now+number(args[3]), " ", run)
		return []any{int64(1)}
	}
	return []any{int64(0)}
}

// change keeps no stream and no heartbeats, which only other processes would read.
func (r *Redis) change(keys, args []string) ([]any, error) {
	var expected, changes []string
	if err := errors.Join(json.Unmarshal([]byte(args[1]), &expected), json.Unmarshal([]byte(args[2]), &changes)); err != nil {
		return nil, err
	}
	view := at(r.hashes, keys[0])
	for i := 0; i < len(expected); i += 2 {
		if view[expected[i]] != expected[i+1] {
			return []any{int64(0), view["head"]}, nil
		}
	}
	for i := 0; i < len(changes); i += 2 {
		if view[changes[i]] = changes[i+1]; changes[i+1] == "" {
			delete(view, changes[i])
		}
	}
	count, _, _ := strings.Cut(view["head"], ":")
	head := fmt.Sprint(number(count)+1, ":", args[0])
	view["head"], view["cursor"] = head, head
	close(r.changed)
	r.changed = make(chan struct{})
	return []any{int64(1), head}, nil
}
