package commit

import (
	"context"
	"runtime"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

type laneName struct {
	master string
	// bulk is for the commits that move bulkBytes or more, so that no small one waits for them.
	bulk bool
}

// lane is one way to a master. It has one batch in flight, and lasts while
// an open journal uses it.
type lane struct {
	c      *Committer
	name   laneName
	master *master
	// shard is the first that entered it.
	shard record.ShardKey
	wake  chan struct{}
	ended chan struct{}

	// Guarded by the Committer's mu.
	ready    []*Journal // with a group to send, oldest first
	failed   []*Journal // with a group to send again, after a pause
	journals int
	held     usage

	pace pace // used by run alone
}

func (l *lane) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) run(ctx context.Context) {
	c := l.c
	var retry <-chan time.Time
	backoff := pause.Doubling(firstRetry, lastRetry)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.ended:
			return
		case <-l.wake:
			// Turns that are about to finish get into this batch.
			runtime.Gosched()
		case <-retry:
			retry = nil
			c.mu.Lock()
			for _, j := range l.failed {
				j.schedule()
			}
			l.failed = nil
			c.mu.Unlock()
		}
		longest := c.send(ctx, l)
		if longest == 0 {
			backoff.Reset()
		} else if retry == nil {
			retry = time.After(min(backoff.NextBackOff(), longest))
		}
	}
}

// crowds reports whether a lane, one of several, holds as much as is still free of the worker's
// limit. Such a lane admits no turn, so any number of stalled masters leave room for the others.
func (c *Committer) crowds(l *lane) bool {
	return len(c.lanes) > 1 && l.held.reaches(usage{c.limit.turns - c.held.turns, c.limit.bytes - c.held.bytes})
}

func (j *Journal) schedule() {
	j.scheduled = true
	j.lane.ready = append(j.lane.ready, j)
	j.lane.signal()
}

// moveTo puts a journal in the lane of its shard's master. Call it only while its
// commit is being taken or its result handled, since only then is it in no lane's list.
func (j *Journal) moveTo(name laneName) {
	if name != j.lane.name && !j.closed {
		j.leave()
		j.enter(name)
	}
}

func (j *Journal) enter(name laneName) {
	l := j.c.lanes[name]
	if l == nil {
		l = &lane{c: j.c, name: name, shard: j.shard, master: j.c.master(name.master), wake: make(chan struct{}, 1), ended: make(chan struct{})}
		j.c.lanes[name] = l
		if j.c.start != nil {
			j.c.start(l.run)
		}
	}
	j.lane = l
	l.journals++
	l.held.add(j.held)
}

func (j *Journal) leave() {
	l := j.lane
	l.held.add(usage{-j.held.turns, -j.held.bytes})
	if l.journals--; l.journals == 0 {
		delete(j.c.lanes, l.name)
		close(l.ended)
	}
}
