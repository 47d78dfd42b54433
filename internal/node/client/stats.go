package client

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// statsTimeout is how long a gateway waits for a worker's statistics.
const statsTimeout = time.Second

// Stats describes this process's calls, routers, pools and dispatchers.
func (c *Client) Stats() admin.Stats {
	s := admin.Stats{Calls: c.Telemetry().Totals(), Routers: c.receptionist.Stats(), Pools: []admin.PoolStats{}, Dispatchers: []admin.DispatcherStats{}}
	if add := c.moreStats.Load(); add != nil {
		(*add)(&s)
	}
	return s
}

// AddStats has add complete the statistics from now on.
func (c *Client) AddStats(add func(*admin.Stats)) { c.moreStats.Store(&add) }

// Processes returns this process's statistics, and then those of each live worker.
func (c *Client) Processes(ctx context.Context) ([]admin.Process, *call.Error) {
	v, err := c.view()
	if err != nil {
		return nil, err
	}
	live := v.Live()
	processes := make([]admin.Process, 1+len(live))
	processes[0] = admin.Process{Name: c.id.name(), Answered: true, Stats: c.Stats()}
	var asking sync.WaitGroup
	for i, m := range live {
		p := &processes[1+i]
		p.UID, p.Name = m.UID, m.Name
		asking.Go(func() {
			reply := c.askStats(ctx, m.UID, "")
			p.Answered = reply.Err == nil && json.Unmarshal(reply.Body, &p.Stats) == nil
		})
	}
	asking.Wait()
	return processes, nil
}

func (c *Client) askStats(ctx context.Context, uid, method string) call.Reply {
	return c.receptionist.CallMember(ctx, uid, &call.Envelope{Request: call.Request{Kind: call.Stats, Method: method, Deadline: time.Now().Add(statsTimeout)}})
}

// Services lists the catalog's services by name, with their listings.
func (c *Client) Services() ([]admin.Service, *call.Error) {
	if _, err := c.view(); err != nil {
		return nil, err
	}
	services := []admin.Service{}
	for _, l := range c.receptionist.All() {
		if _, is := webhook.Name(l.Service.Name); is || feed.IsService(l.Service.Name) {
			continue
		}
		s := admin.Service{
			Name: l.Service.Name, Strategy: string(l.Service.Strategy), Public: l.Service.Public,
			Methods: append([]string{}, l.Service.Methods...), Routees: []admin.Routee{},
		}
		for _, ref := range l.Refs {
			s.Routees = append(s.Routees, admin.Routee{Path: ref.Path, Member: ref.Member.UID, Roles: append([]string{}, ref.Member.Roles...)})
		}
		services = append(services, s)
	}
	return services, nil
}
