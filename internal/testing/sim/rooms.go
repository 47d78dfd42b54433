package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/watch"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

// A door is a gateway's hub, as its sockets use it. One that is shut reaches no worker, as if its gateway had died.
type door struct {
	hub     *watch.Hub
	gateway *gateway
	shut    atomic.Bool
}

func (d *door) Call(ctx context.Context, req *call.Request) call.Reply {
	if d.shut.Load() {
		return call.Reply{Err: call.Errorf(call.CodeUnavailable, "the gateway has died")}
	}
	return d.gateway.Call(ctx, req)
}

// A guest is a client that watches a room, and says a rising number of itself. Its fields are guarded by the world's lock.
type guest struct {
	name string
	// said is its last number, and seen the last state that it has heard of.
	said, seen int
	cursor     string
	// list is who it has been told is present, by key.
	list map[string]presence.Member

	viewer *watch.Viewer
	leave  func() // nil while it is away
}

// room has guests come, speak, change their tokens and go, through three gateways of which one dies, while its entity is written.
func (s *scene) room() {
	at := s.any(nodes)
	s.call(s.job(viaKey, at))
	var doors []*door
	for i := range 3 {
		d := &door{gateway: s.clients[i%gateways]}
		d.hub = watch.NewHub(d, func(string) bool { return true }, 100)
		doors = append(doors, d)
	}
	guests := make([]*guest, 5)
	for i := range guests {
		guests[i] = &guest{name: fmt.Sprint("guest", i)}
		s.enter(at, guests[i], doors[i%len(doors)])
	}
	defer func() {
		for _, g := range guests {
			s.exit(g)
		}
	}()
	for round := range 30 {
		switch g := oneOf(s.random, guests...); {
		case round == 15:
			doors[2].shut.Store(true)
			s.exit(guests[2])
		case g.leave == nil:
			s.enter(at, g, doors[s.random.IntN(gateways)])
		case round%5 == 0 && g != guests[2]:
			s.exit(g)
		case round%5 == 1:
			g.viewer.Become(watch.Bearer{Caller: g.name, Claims: fmt.Sprintf(`{"round":%d}`, round), ShowsView: true})
			s.call(s.job(viaKey, at))
		default:
			s.speak(g)
		}
		s.dawdle(500 * time.Millisecond)
	}
	s.enter(at, guests[0], doors[0])
	s.enter(at, guests[1], doors[1])
	for range 8 { // the second change may meet the call that carries the first
		s.speak(guests[0])
		s.dawdle(2 * time.Millisecond)
		s.speak(guests[0])
		s.agree(at, guests)
	}
	if began := time.Now(); s.calm {
		s.exit(guests[1])
		s.agree(at, guests)
		s.locked(func() {
			if took := time.Since(began); took > time.Second {
				s.blame(TruePresence, "a guest stayed listed for %v after it had left", took)
			}
		})
	}
}

// enter opens a watch for a guest that is away, from its cursor.
func (s *scene) enter(at address, g *guest, d *door) {
	for g.leave == nil && s.life.Err() == nil {
		req := call.Request{
			Type: at.typ, ID: at.id, Kind: call.Watch, Method: call.EventsMethod, External: true, Caller: g.name, Cursor: g.cursor,
			Deadline: time.Now().Add(callTimeout),
		}
		viewer, err := d.hub.Open(s.life, req, true)
		if err != nil {
			s.sleep(pollEvery)
			continue
		}
		ctx, cancel := context.WithCancel(s.life)
		var streaming sync.WaitGroup
		s.locked(func() { g.viewer, g.list, g.leave = viewer, nil, func() { cancel(); streaming.Wait() } })
		s.speak(g)
		streaming.Go(func() {
			defer viewer.Close()
			err := viewer.Stream(ctx, func(frames [][]byte) error {
				s.locked(func() { s.hear(at, g, frames) })
				return nil
			})
			s.locked(func() {
				if ctx.Err() == nil {
					s.blame(TruePresence, "the watch of %s has ended: %v", g.name, err)
				}
			})
		})
	}
}

func (s *scene) exit(g *guest) {
	if g.leave != nil {
		g.leave()
		s.locked(func() { g.leave = nil })
	}
}

func (s *scene) speak(g *guest) {
	if g.leave == nil {
		return // the scene has ended before it could enter
	}
	s.locked(func() { g.said++ })
	g.viewer.Say([]byte(strconv.Itoa(g.said)))
}

// hear judges what a guest is sent. The caller holds the lock.
func (s *scene) hear(at address, g *guest, frames [][]byte) {
	for _, f := range frames {
		switch cursor, name, data := watch.Fields(f); string(name) {
		case "":
		case presence.Event:
			s.hearOfOthers(g, data)
		case "view", "reset":
			g.seen, g.cursor = s.follow(at, g.seen, call.Feed{Fresh: true, View: data}), string(cursor)
		default:
			g.seen, g.cursor = s.follow(at, g.seen, call.Feed{Events: []call.Event{{Data: data}}}), string(cursor)
		}
	}
}

func (s *scene) hearOfOthers(g *guest, data []byte) {
	var news struct {
		presence.Whole
		presence.Diff
	}
	if err := presence.Decode(data, &news); err != nil || (news.Present != nil) != (g.list == nil) {
		s.blame(TruePresence, "%s is sent %s, and must get one whole list, first: %v", g.name, data, err)
		return
	}
	if g.list == nil {
		g.list = map[string]presence.Member{}
	}
	for _, m := range slices.Concat(news.Present, news.Set) {
		g.list[m.Key] = m
	}
	for _, key := range news.Gone {
		delete(g.list, key)
	}
}

// agree waits until every guest who is there has the last event, and lists exactly those who are, with what they said last.
func (s *scene) agree(at address, guests []*guest) {
	s.await(s.life, TruePresence, func() string {
		present := slices.DeleteFunc(slices.Clone(guests), func(g *guest) bool { return g.leave == nil })
		var want []string
		for _, g := range present {
			want = append(want, fmt.Sprint(g.name, "=", g.said))
		}
		for _, g := range present {
			var got []string
			for m := range maps.Values(g.list) {
				got = append(got, fmt.Sprintf("%s=%s", m.Caller, m.Data))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Sprintf("%s lists %v, and not %v", g.name, got, want)
			} else if head := s.entity(at).head; head != nil && g.seen != head.number {
				return g.name + " has not seen the last event"
			}
		}
		return ""
	})
}
