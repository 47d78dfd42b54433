package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
)

const (
	defaultLease     = 5 * time.Second
	defaultHeartbeat = 100 * time.Millisecond

	killTarget   = 500 * time.Millisecond
	freezeTarget = defaultLease + time.Second
	returnTarget = time.Second

	// stopLag is ample for SIGSTOP to reach every thread of a process.
	stopLag = 50 * time.Millisecond
)

func (t *trial) killPlain(ctx context.Context) error     { return t.kill(ctx, false) }
func (t *trial) killManager(ctx context.Context) error   { return t.kill(ctx, true) }
func (t *trial) freezePlain(ctx context.Context) error   { return t.freeze(ctx, false) }
func (t *trial) freezeManager(ctx context.Context) error { return t.freeze(ctx, true) }

// aim picks a victim, and waits for a random point between two of its heartbeats.
func (t *trial) aim(ctx context.Context, manager bool) (victim, error) {
	pause(ctx, defaultHeartbeat+rand.N(defaultHeartbeat))
	return t.pick(ctx, manager)
}

func (t *trial) kill(ctx context.Context, manager bool) error {
	var times []time.Duration
	var excuses []func(call) bool
	for range t.options.kills {
		if err := t.resize(ctx, t.event.workers); err != nil {
			return err
		}
		v, err := t.aim(ctx, manager)
		if err != nil {
			return err
		}
		signalled := time.Now()
		v.Kill()
		gone := time.Now()
		t.forget(v.Worker)
		calls, err := t.settled(ctx, signalled)
		if err != nil {
			return err
		}
		times = append(times, calls.on(v.owns).answeredAgain(gone).Sub(signalled))
		excuses = append(excuses, func(c call) bool { return v.owns(c.shard) && c.start.Before(gone) && c.end.After(signalled) })
	}
	calls := t.traffic.since(t.began)
	failed := calls.failed()
	unexcused := failed.where(func(c call) bool {
		return !slices.ContainsFunc(excuses, func(inFlight func(call) bool) bool { return inFlight(c) })
	})
	t.spread("its ids answer again", times, killTarget)
	t.note("failed calls, in flight to it", fmt.Sprint(len(failed)-len(unexcused)), "any", true)
	t.none("other failed calls", unexcused, calls)
	return nil
}

func (t *trial) freeze(ctx context.Context, manager bool) error {
	v, err := t.aim(ctx, manager)
	if err != nil {
		return err
	}
	uid, err := v.UID(ctx)
	if err != nil {
		return err
	}
	signalled := time.Now()
	if err := v.Freeze(); err != nil {
		return err
	}
	pause(ctx, stopLag)
	frozen := time.Now()
	calls, err := t.settled(ctx, signalled)
	if err != nil {
		return err
	}
	others := calls.on(v.lacks)
	t.within("its ids answer again", calls.on(v.owns).answeredAgain(frozen).Sub(signalled), freezeTarget)
	t.none("failed calls to other ids", others.failed(), others)
	t.within("slowest call to other ids", others.slowest(), callTarget)

	// It wakes with old calls in its sockets, so the audit tries the fence too.
	if err := v.Thaw(); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		latest, err := v.UID(ctx)
		if err == nil && latest == uid {
			err = fmt.Errorf("%s has not joined anew", v.Name)
		}
		return err
	})
}

func (t *trial) restartRedis(ctx context.Context) error {
	return t.outage(ctx, func() error { t.redis.Kill(); return nil }, func() error { return t.launchRedis(ctx) })
}

func (t *trial) freezeRedis(ctx context.Context) error {
	return t.outage(ctx, t.redis.Freeze, t.redis.Thaw)
}

func (t *trial) outage(ctx context.Context, leave, comeBack func() error) error {
	uids, err := t.uids(ctx)
	if err != nil {
		return err
	}
	before, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	if err := leave(); err != nil {
		return err
	}
	if !pause(ctx, t.options.outage) {
		return ctx.Err()
	}
	// The time that Redis takes to start and to read its log counts against us.
	returned := time.Now()
	if err := comeBack(); err != nil {
		return err
	}
	calls, err := t.settled(ctx, returned)
	if err != nil {
		return err
	}
	t.within(fmt.Sprintf("every id answers, after %s away", t.options.outage), calls.answeredAgain(returned).Sub(returned), returnTarget)

	// A wrong verdict on a member could take a whole lease to fall.
	pause(ctx, time.Until(returned.Add(freezeTarget)))
	members, err := t.gateway.Members(ctx)
	if err != nil {
		return err
	}
	downed := slices.DeleteFunc(uids, func(uid string) bool {
		return slices.ContainsFunc(members, func(m admin.Member) bool { return m.UID == uid && m.Status == "up" })
	})
	after, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	moves := after.movesSince(before)
	t.note("members downed", fmt.Sprint(len(downed)), "0", len(downed) == 0)
	t.note("shard moves", fmt.Sprint(moves), "0", moves == 0)
	late := t.traffic.since(returned.Add(returnTarget))
	t.none("failed calls from 1 s after", late.failed(), late)
	return nil
}
