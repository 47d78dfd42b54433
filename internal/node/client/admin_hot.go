package client

import (
	"context"
	"encoding/json"
	"math"
	"sync"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Hot asks each live worker for its busiest entities, and returns the busiest of all.
func (c *Client) Hot(ctx context.Context, limit int) (admin.HotList, *call.Error) {
	list := admin.HotList{Entities: []admin.HotEntity{}, Unanswered: []string{}}
	v, err := c.view()
	if err != nil {
		return list, err
	}
	live := v.Live()
	answers := make([]admin.HotList, len(live))
	var asking sync.WaitGroup
	for i, m := range live {
		asking.Go(func() {
			if reply := c.askStats(ctx, m.UID, admin.HotMethod); reply.Err != nil || json.Unmarshal(reply.Body, &answers[i]) != nil {
				answers[i].Entities = nil
			}
		})
	}
	asking.Wait()

	// Two workers have counted an entity that has just moved, or an id that both have in a local region.
	rates := map[call.Member]float64{}
	for i, answer := range answers {
		if answer.Entities == nil {
			list.Unanswered = append(list.Unanswered, live[i].UID)
		}
		for _, e := range answer.Entities {
			rates[call.Member{Prefix: e.Type, ID: e.ID}] += e.CallsPerSecond
		}
	}
	types := sendersByPrefix(v, "")
	for e, rate := range rates {
		if entry := types[e.Prefix]; entry != nil {
			list.Entities = append(list.Entities, admin.HotEntity{Type: entry.Type.Name, ID: e.ID, CallsPerSecond: math.Round(rate*100) / 100})
		}
	}
	list.Entities = admin.Hottest(list.Entities, limit)
	return list, nil
}
