package main

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/redis/go-redis/v9"
)

// partitions is how many events, and how many jobs, can be under way at once.
const partitions = 4

func partitionOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % partitions) }

const (
	rejectedKey = "pipeline:rejected"
	handledKey  = "pipeline:handled"
)

func eventsKey(partition int) string { return fmt.Sprint("pipeline:events:", partition) }
func jobsKey(partition int) string   { return fmt.Sprint("pipeline:jobs:", partition) }
func historyKey(key string) string   { return "pipeline:history:" + key }
func targetKey(key string) string    { return "pipeline:target:" + key }
func wordKey(word string) string     { return "pipeline:word:" + word }
func markKey(stage string) string    { return "pipeline:mark:" + stage }
func stepsKey(key, id string) string { return "pipeline:steps:" + key + ":" + id }

// store is the pipeline's own data. Every write of a stage is idempotent, as an
// ask that failed may have been applied, or may yet be.
type store struct {
	*redis.Client
	node string
}

func (s store) send(ctx context.Context, key, body string) error {
	return s.XAdd(ctx, &redis.XAddArgs{Stream: eventsKey(partitionOf(key)), Values: []string{"key", key, "body", body}}).Err()
}

func (s store) acknowledge(ctx context.Context, stream string, in Entry) error {
	_, err := s.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.XAck(ctx, stream, group, in.ID)
		tx.XDel(ctx, stream, in.ID)
		return nil
	})
	return err
}

func (s store) setAside(ctx context.Context, stream string, in Entry, why string) error {
	record := fmt.Sprintf("%s: key %q, body %q", why, in.Key, in.Body)
	if err := s.HSet(ctx, rejectedKey, stream+"/"+in.ID, record).Err(); err != nil {
		return fmt.Errorf("set entry %s aside: %w", in.ID, err)
	}
	return s.acknowledge(ctx, stream, in)
}

// appendOnce appends an event's text to a list, unless its key's mark shows that
// the stage has seen this event or a later one.
//
//	KEYS    marks, list, counts by node, job stream
//	ARGV    key, position, text, node, job or ""
//	result  1 if it appended, else 0
var appendOnce = redis.NewScript(`
if ARGV[2] <= (redis.call('HGET', KEYS[1], ARGV[1]) or '') then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('RPUSH', KEYS[2], ARGV[3])
redis.call('HINCRBY', KEYS[3], ARGV[4], 1)
if ARGV[5] ~= '' then redis.call('XADD', KEYS[4], '*', 'key', ARGV[1], 'body', ARGV[5]) end
return 1`)

func (s store) appendOnce(ctx context.Context, stage, list string, e Event, job []byte) error {
	// Padded, stream IDs compare as strings.
	millis, sequence, _ := strings.Cut(e.ID, "-")
	position := fmt.Sprintf("%020s%020s", millis, sequence)
	keys := []string{markKey(stage), list, handledKey, jobsKey(partitionOf(e.Key))}
	return appendOnce.Run(ctx, s, keys, e.Key, position, e.Text, s.node, job).Err()
}

func (s store) persist(ctx context.Context, e Event) error {
	return s.appendOnce(ctx, "persist", historyKey(e.Key), e, nil)
}

// dispatch hands the event to its key's target and queues its job, as one write.
func (s store) dispatch(ctx context.Context, e Event) (err error) {
	var job []byte
	if e.Steps > 0 {
		if job, err = json.Marshal(Event{ID: e.ID, Steps: e.Steps, Key: e.Key}); err != nil {
			return err
		}
	}
	return s.appendOnce(ctx, "target", targetKey(e.Key), e, job)
}

// index adds to sets, for which neither order nor repeats matter.
func (s store) index(ctx context.Context, e Event) error {
	_, err := s.Pipelined(ctx, func(p redis.Pipeliner) error {
		for word := range strings.FieldsSeq(e.Text) {
			p.SAdd(ctx, wordKey(word), e.Key)
		}
		return nil
	})
	return err
}

func (s store) stepsDone(ctx context.Context, job Event) (int, error) {
	n, err := s.HLen(ctx, stepsKey(job.Key, job.ID)).Result()
	return int(n), err
}

// checkpoint records a step under the node that ran it. A repeat adds no step.
func (s store) checkpoint(ctx context.Context, job Event, step int) error {
	return s.HSet(ctx, stepsKey(job.Key, job.ID), fmt.Sprint(step), s.node).Err()
}
