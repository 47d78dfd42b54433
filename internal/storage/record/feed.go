package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// These fields of a shard's record are there while it has a change feed.
const (
	// FieldFeed holds the FeedHead.
	FieldFeed = "#feed"
	// FieldSubscriptions holds a list of Subscription, as JSON.
	FieldSubscriptions = "#subscriptions"
)

// FeedField holds the feed's nth change, after its Point.
func FeedField(n uint64) string { return string(KindChange) + ":" + strconv.FormatUint(n, 36) }

// Point is the place just after one change of a shard's feed.
type Point struct {
	// N counts the changes up to here, and Bytes is what they take in Redis together.
	N     uint64 `json:"n"`
	Bytes int64  `json:"bytes"`
	// Mark is the token of the tenure that made the change. A Redis that goes back gives N out again, under another token.
	Mark string `json:"mark"`
}

// changeOverhead is about what Redis spends on a change beside its own bytes.
const changeOverhead = 128

// Next returns the place after another change.
func (p Point) Next(token string, change []byte) Point {
	return Point{N: p.N + 1, Bytes: p.Bytes + int64(len(change)) + changeOverhead, Mark: token}
}

// Before returns the point as it is stored, and then some bytes.
func (p Point) Before(rest []byte) []byte {
	b := make([]byte, 0, len(p.Mark)+len(rest)+24)
	b = append(strconv.AppendUint(b, p.N, 10), ' ')
	b = append(strconv.AppendInt(b, p.Bytes, 10), ' ')
	return append(append(append(b, p.Mark...), ' '), rest...)
}

// CutPoint undoes Point.Before.
func CutPoint(value []byte) (p Point, rest []byte, err error) {
	words := bytes.SplitN(value, []byte{' '}, 4)
	if len(words) < 4 {
		return p, nil, errors.New("a record of the change feed is absent or damaged")
	}
	n, badCount := strconv.ParseUint(string(words[0]), 10, 64)
	size, badSize := strconv.ParseInt(string(words[1]), 10, 64)
	return Point{N: n, Bytes: size, Mark: string(words[2])}, words[3], cmp.Or(badCount, badSize)
}

// ChangedAt is the time of a stored change, in Unix milliseconds, or zero if that is absent or damaged.
func ChangedAt(value []byte) int64 {
	_, encoded, _ := CutPoint(value)
	change, _ := feed.Decode(encoded)
	return change.Time
}

// FeedHead is the end of a shard's feed.
type FeedHead struct {
	Point
	// Trimmed says that no change up to this one is stored.
	Trimmed uint64
}

// Encode returns the head as it is stored.
func (h FeedHead) Encode() []byte { return h.Before(strconv.AppendUint(nil, h.Trimmed, 10)) }

// DecodeFeedHead reads what Encode wrote.
func DecodeFeedHead(value []byte) (h FeedHead, err error) {
	var trimmed []byte
	if h.Point, trimmed, err = CutPoint(value); err == nil {
		h.Trimmed, err = strconv.ParseUint(string(trimmed), 10, 64)
	}
	return h, err
}

// FeedFields are what DecodeFeed reads.
func FeedFields() []string { return []string{FieldFeed, FieldSubscriptions} }

// DecodeFeed reads the values of FeedFields. A shard that has no feed gives zero values.
func DecodeFeed(values [][]byte) (h FeedHead, subscriptions []Subscription, err error) {
	if values[0] != nil {
		h, err = DecodeFeedHead(values[0])
	}
	if err == nil && values[0] != nil && values[1] != nil {
		err = json.Unmarshal(values[1], &subscriptions)
	}
	if err != nil {
		return h, nil, fmt.Errorf("read a shard's change feed: %w", err)
	}
	return h, subscriptions, nil
}

// Phase is how far a Subscription is with its snapshot.
type Phase string

// A snapshot passes through the phases in this order.
const (
	// SnapshotDue keeps no changes, and waits until the consumer answers at all.
	SnapshotDue Phase = "due"
	// SnapshotBegins has its first mark, of which the consumer has not heard yet.
	SnapshotBegins Phase = "begins"
	SnapshotRuns   Phase = "runs"
	// Following has no snapshot to give.
	Following Phase = ""
)

// Subscription is how far one consumer is in one shard.
type Subscription struct {
	Consumer string `json:"consumer"`
	// Type is the name by which the consumer knows the shard's space.
	Type string `json:"type"`
	// Run is the Consumer's, Generation the Space's and Since the View's Seq, as they were when this was made.
	Run        string `json:"run"`
	Generation uint64 `json:"generation,omitempty"`
	Since      uint64 `json:"since"`

	Phase Phase `json:"phase,omitempty"`
	// Lapsed says that changes were dropped which the consumer has not had. A snapshot that runs is finished first, without changes.
	Lapsed bool `json:"lapsed,omitempty"`
	// Point is after the last change that the consumer has taken.
	Point
	// Snapshot is the id of the last that began. While it runs, Step counts its parts, and Cursor is that of storage.Browser.Walk.
	Snapshot string `json:"snapshot,omitempty"`
	Step     uint64 `json:"step,omitempty"`
	Cursor   string `json:"cursor,omitempty"`
	// Follows is the position that the consumer is thought to have.
	Follows string `json:"follows,omitempty"`
	// Error is why its last batch failed. FailedAt is when one last did, in Unix milliseconds.
	Error    string `json:"error,omitempty"`
	FailedAt int64  `json:"failed_at,omitempty"`
}

// Keeps reports whether the changes after its Point are stored for it.
func (s *Subscription) Keeps() bool { return s.Phase != SnapshotDue && !s.Lapsed }

// Kept is the bytes that are stored for it, up to a head.
func (s *Subscription) Kept(head Point) int64 {
	if !s.Keeps() {
		return 0
	}
	return head.Bytes - s.Bytes
}

// Behind counts the changes up to a head that the consumer has not taken. A snapshot that has not ended counts as one more.
func (s *Subscription) Behind(head Point) int64 {
	behind := int64(head.N - min(s.N, head.N))
	if s.Phase != Following {
		behind++
	}
	return behind
}

// Position is what a consumer stores of a shard. Two that are equal stand for the same data.
type Position struct {
	N              uint64
	Mark, Snapshot string
	// Step is zero once the snapshot has ended.
	Step uint64
}

func (p Position) String() string {
	return strconv.FormatUint(p.N, 10) + "." + p.Mark + "." + p.Snapshot + "." + strconv.FormatUint(p.Step, 10)
}

// ParsePosition undoes String, and gives the zero Position for any other text.
func ParsePosition(text string) Position {
	words := strings.Split(text, ".")
	if len(words) != 4 {
		return Position{}
	}
	n, badCount := strconv.ParseUint(words[0], 10, 64)
	step, badStep := strconv.ParseUint(words[3], 10, 64)
	if badCount != nil || badStep != nil {
		return Position{}
	}
	return Position{N: n, Mark: words[1], Snapshot: words[2], Step: step}
}
