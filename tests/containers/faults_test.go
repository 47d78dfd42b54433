package containers

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	docker "github.com/moby/moby/client"

	skc "github.com/shardkeel/shardkeel/shardkeelcontainers"
	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	// longLease cannot run out within a test's patience.
	longLease = 2 * harness.Patience
	// shortLease is for faults that only the lease detects.
	shortLease = 3 * time.Second
	kills      = 5
)

func lease(d time.Duration) map[string]string {
	return map[string]string{"SHARDKEEL_LEASE_TTL": d.String()}
}

// The oldest worker dies each time, so the shard manager's is among them.
func TestKill(t *testing.T) {
	r := newRig(t, lease(longLease))
	var times []time.Duration
	for i := range kills {
		w := r.Workers[i]
		held := r.balanced(r.Workers[i:]...).holding(w)
		r.served()

		r.history.Note("kill " + w.NodeName)
		before := r.history.Now()
		_, err := r.docker.ContainerKill(t.Context(), w.Container.GetContainerID(), docker.ContainerKillOptions{})
		must(t, err)
		// Only a call that began after the engine's answer surely missed the dead worker.
		dead := r.history.Now()
		took := (r.answered(dead, held.owned) - before).Round(time.Millisecond)
		t.Logf("the ids of %s answered after %v, of which the engine took %v", w.NodeName, took, (dead - before).Round(time.Millisecond))
		if took > longLease/4 {
			t.Errorf("that is not well before the lease of %v", longLease)
		}
		times = append(times, took)
		r.wantExit(w, 137)
		r.downed(held)
		if i < kills-1 {
			r.addWorker(nil)
		}
	}
	slices.Sort(times)
	t.Logf("recovery from %d kills: median %v, worst %v", kills, times[kills/2], times[kills-1])
}

func TestStopEachWorker(t *testing.T) {
	r := newRig(t, nil)
	for _, w := range slices.Clone(r.Workers) {
		held := r.balanced(r.Workers[len(r.Workers)-3:]...).holding(w)
		r.stop(w, held)
		r.addWorker(nil)
	}
	r.balanced(r.Workers[3:]...)
	r.served()
	r.wantNoFailure()
}

func TestRollingUpdate(t *testing.T) {
	r := newRig(t, map[string]string{"SHARDKEEL_WORKER_VERSION": "1.0.0"})
	for _, old := range slices.Clone(r.Workers) {
		r.addWorker(map[string]string{"SHARDKEEL_WORKER_VERSION": "1.1.0"})
		v := r.await(old.NodeName+" to have shards", func(v view) bool { return len(v.holding(old).owned) > 0 })
		r.stop(old, v.holding(old))
	}
	v := r.balanced(r.Workers[3:]...)
	for _, w := range r.Workers[3:] {
		if got := v.holding(w).Version; got != "1.1.0" {
			t.Errorf("%s has version %s", w.NodeName, got)
		}
	}
	r.served()
	r.wantNoFailure()
}

// stop is docker stop, with its default grace period.
func (r *rig) stop(w *skc.Node, held holding) {
	r.t.Helper()
	r.history.Note("stop " + w.NodeName)
	must(r.t, w.Container.Stop(r.t.Context(), nil))
	r.wantExit(w, 0)
	r.downed(held)
	r.served()
}

func TestPause(t *testing.T) {
	r := newRig(t, lease(shortLease))
	w := r.Workers[0]
	held := r.balanced(r.Workers...).holding(w)

	r.history.Note("pause " + w.NodeName)
	_, err := r.docker.ContainerPause(t.Context(), w.Container.GetContainerID(), docker.ContainerPauseOptions{})
	must(t, err)
	r.downed(held)
	r.served()
	if state, err := w.Container.State(t.Context()); err != nil || !state.Paused {
		t.Fatalf("%s is not paused: %+v, %v", w.NodeName, state, err)
	}

	// It wakes with the states and calls of shards that others have since written.
	r.history.Note("unpause " + w.NodeName)
	_, err = r.docker.ContainerUnpause(t.Context(), w.Container.GetContainerID(), docker.ContainerUnpauseOptions{})
	must(t, err)
	r.balanced(r.Workers...)
	r.servesAlone(w)
}

func TestDisconnect(t *testing.T) {
	for name, moved := range map[string]bool{"same address": false, "new address": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lease(shortLease))
			w := r.Workers[0]
			held := r.balanced(r.Workers...).holding(w)
			oldIP := r.ip(w)

			r.disconnect(w)
			r.downed(held)
			r.served()
			if moved {
				// The engine gives out the lowest free address, so this worker takes the old one.
				r.addWorker(nil)
			}

			r.connect(w)
			if newIP := r.ip(w); (newIP != oldIP) != moved {
				t.Fatalf("%s had the address %s, and has %s", w.NodeName, oldIP, newIP)
			}
			r.upAtItsAddress(w)
			r.balanced(r.Workers...)
			r.servesAlone(w)
		})
	}
}

// No lease runs out here, and each old address answers, but as another member.
func TestSwappedAddresses(t *testing.T) {
	r := newRig(t, lease(longLease))
	a, b := r.Workers[0], r.Workers[1]
	oldA, oldB := r.ip(a), r.ip(b)
	r.disconnect(a)
	r.disconnect(b)
	r.connect(b)
	r.connect(a)
	if r.ip(a) != oldB || r.ip(b) != oldA {
		t.Fatalf("the addresses were %s and %s, and are %s and %s", oldA, oldB, r.ip(a), r.ip(b))
	}
	r.upAtItsAddress(a)
	r.upAtItsAddress(b)
	r.balanced(r.Workers...)
	r.served()
}

func (r *rig) disconnect(w *skc.Node) {
	r.t.Helper()
	r.history.Note("disconnect " + w.NodeName)
	_, err := r.docker.NetworkDisconnect(r.t.Context(), r.Network, docker.NetworkDisconnectOptions{Container: w.Container.GetContainerID()})
	must(r.t, err)
}

func (r *rig) connect(w *skc.Node) {
	r.t.Helper()
	r.history.Note("connect " + w.NodeName)
	_, err := r.docker.NetworkConnect(r.t.Context(), r.Network, docker.NetworkConnectOptions{Container: w.Container.GetContainerID()})
	must(r.t, err)
}

func (r *rig) upAtItsAddress(w *skc.Node) {
	r.t.Helper()
	address := net.JoinHostPort(r.ip(w), "7070")
	r.await(w.NodeName+" to be up at "+address, func(v view) bool { return v.holding(w).Address == address })
}

func (r *rig) ip(w *skc.Node) string {
	r.t.Helper()
	ip, err := w.Container.ContainerIP(r.t.Context())
	must(r.t, err)
	return ip
}

// servesAlone proves that a worker is back, by draining all the others.
func (r *rig) servesAlone(w *skc.Node) {
	r.t.Helper()
	r.served()
	harness.Eventually(r.t, "the others to take a drain", func(ctx context.Context) error {
		v, err := look(ctx, r.admins[0])
		if err != nil {
			return err
		}
		for _, other := range r.Workers {
			if h := v.holding(other); other != w && !h.Drained {
				resp, err := r.admins[0].DrainMemberWithResponse(ctx, h.UID)
				if err != nil {
					return err
				}
				if resp.StatusCode()/100 != 2 {
					return fmt.Errorf("drain %s: %s", other.NodeName, resp.Body)
				}
			}
		}
		return nil
	})
	r.balanced(w)
	r.served()
}
