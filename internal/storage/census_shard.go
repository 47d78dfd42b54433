package storage

import (
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// minSample is how many of an entity's rows, events and the like a sample must have before more are inferred.
	minSample = 8
	// fieldOverhead is about what Redis adds to a field. It only makes an estimate comparable to a footprint.
	fieldOverhead = 64
)

// shardCount is what a census has seen of one shard: of its fields, and of its index entries.
type shardCount struct {
	key   record.ShardKey
	space *SpaceSize

	cursor uint64
	// passed is the share of the fields that were seen, and 1 only at their end.
	passed float64
	fields int
	kinds  map[byte]int64

	// nextEntry is where the index entries go on, and is empty at their end.
	nextEntry            string
	entries, entriesSeen int
	entryBytes           int64

	entities  map[string]entityCount
	footprint int64
	// excess is how much larger the shard seems than is usual in its space.
	excess int64
}

// entityCount keeps apart the fields of which an entity has one, since one of those in a sample stands for no others.
type entityCount struct {
	single, several, largest int64
	count                    int
}

func (s *shardCount) whole() bool { return s.passed == 1 && s.nextEntry == "" }

// addFields returns the work that they were.
func (s *shardCount) addFields(w Weighed) int {
	s.cursor, s.passed = w.Next, min(w.Passed, 0.999)
	if w.Next == 0 {
		s.passed = 1
	}
	s.fields += len(w.Fields)
	var all int64
	for _, f := range w.Fields {
		kind, id, _ := record.SplitField(f.Name)
		bytes := int64(len(f.Name) + f.Bytes)
		all += bytes
		s.kinds[kind] += bytes - int64(f.Timers)
		if f.Timers > 0 {
			s.kinds[record.KindTimers] += int64(f.Timers)
		}
		if !ofEntity(kind) {
			continue
		}
		e := s.entities[id]
		if record.KindOf(kind).Named {
			e.several, e.largest, e.count = e.several+bytes, max(e.largest, bytes), e.count+1
		} else {
			e.single += bytes
		}
		s.entities[id] = e
	}
	return len(w.Fields) + int(all/WorkBytes)
}

// entryRanges reads the next index entries. The first time it counts them too.
func (s *shardCount) entryRanges(limit int) []Range {
	r := Range{Place: record.Order, From: s.nextEntry, Before: string(record.KindIndex) + ";"}
	ranges := []Range{r, r}
	ranges[0].Limit = limit
	if s.entriesSeen > 0 {
		return ranges[:1]
	}
	return ranges
}

// addEntries takes the answers to entryRanges, and returns the work that they were.
func (s *shardCount) addEntries(answers []Ranged, limit int) int {
	names, before := answers[0].Names, s.entryBytes
	if len(answers) > 1 {
		s.entries = answers[1].Total
	}
	s.entriesSeen += len(names)
	for _, name := range names {
		s.entryBytes += int64(len(name))
		if _, _, id, _, err := record.IndexEntry(name).Split(); err == nil {
			e := s.entities[id]
			e.single += int64(len(name))
			s.entities[id] = e
		}
	}
	if len(names) < limit {
		s.nextEntry, s.entries = "", s.entriesSeen
	} else {
		s.nextEntry, s.entries = names[len(names)-1]+"\x00", max(s.entries, s.entriesSeen)
	}
	return len(names) + int((s.entryBytes-before)/WorkBytes)
}

// scaled is what an amount that was seen among the fields stands for.
func (s *shardCount) scaled(seen int64) int64 { return int64(float64(seen) / s.passed) }

// workLeft estimates what it takes to read the rest.
func (s *shardCount) workLeft() int {
	seen := int64(s.fields) + s.fieldBytes()/WorkBytes
	return int(s.scaled(seen)-seen) + s.entries - s.entriesSeen
}

func (s *shardCount) fieldBytes() (bytes int64) {
	for _, n := range s.kinds {
		bytes += n
	}
	return bytes
}

// size is the shard's footprint, or an estimate of that.
func (s *shardCount) size() int64 {
	if s.footprint > 0 {
		return s.footprint
	}
	return s.scaled(s.fieldBytes() + int64(s.fields)*fieldOverhead)
}

// estimate is exact once the shard is whole. Until then it leaves an entity's largest
// field out of the scaling, so that a lucky find does not make a giant.
func (s *shardCount) estimate(e entityCount) int64 {
	if e.count < minSample {
		return e.single + e.several
	}
	return e.single + e.largest + s.scaled(e.several-e.largest)
}

// addTo adds the shard's kinds to its space.
func (s *shardCount) addTo(kinds map[string]int64) {
	for kind, bytes := range s.kinds {
		kinds[kindWord(kind)] += s.scaled(bytes)
	}
	if s.entriesSeen > 0 {
		kinds[kindWord(record.KindIndex)] += int64(float64(s.entryBytes) * (float64(s.entries) / float64(s.entriesSeen)))
	}
}
