package httpapi

import (
	"context"
	"net/http"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// A process is the part of an admin.Process that both listings show.
type process struct {
	UID      string            `json:"uid"`
	Name     string            `json:"name"`
	Answered bool              `json:"answered"`
	Pools    []admin.PoolStats `json:"pools"`
}

func showProcess(p admin.Process) process {
	return process{UID: p.UID, Name: p.Name, Answered: p.Answered, Pools: list(p.Pools)}
}

func (x *exchange) processes() ([]admin.Process, *call.Error) {
	ctx, cancel := context.WithTimeout(x.span.Into(x.r.Context()), x.opts.CallTimeout)
	defer cancel()
	return x.opts.Routing.Processes(ctx)
}

func listServices(x *exchange) *call.Error {
	// The workers may be slow to answer, so the listings are taken afterwards.
	processes, err := x.processes()
	if err != nil {
		return err
	}
	services, err := x.opts.Routing.Services()
	if err != nil {
		return err
	}
	shown := make([]admin.Service, len(services))
	for i, s := range services {
		routees := make([]admin.Routee, len(s.Routees))
		for j, r := range s.Routees {
			r.Roles = list(r.Roles)
			routees[j] = r
		}
		s.Methods, s.Routees = list(s.Methods), routees
		shown[i] = s
	}

	type routing struct {
		process
		Routers admin.RouterStats `json:"routers"`
	}
	counted := make([]routing, len(processes))
	for i, p := range processes {
		if p.Routers.Selections == nil {
			p.Routers.Selections = map[string]int64{}
		}
		counted[i] = routing{showProcess(p), p.Routers}
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"services": shown, "processes": counted})
	return nil
}

func listDispatchers(x *exchange) *call.Error {
	processes, err := x.processes()
	if err != nil {
		return err
	}
	type worker struct {
		process
		Dispatchers []admin.DispatcherStats `json:"dispatchers"`
	}
	workers := []worker{}
	for _, p := range processes {
		if p.UID != "" { // a gateway runs no handlers
			workers = append(workers, worker{showProcess(p), list(p.Dispatchers)})
		}
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"workers": workers})
	return nil
}

// sumCalls lists the workers too, because the sum falls when one leaves, and a
// rate can be taken only over those that are in both readings.
func sumCalls(x *exchange) *call.Error {
	processes, err := x.processes()
	if err != nil {
		return err
	}
	var total admin.CallStats
	workers := map[string]admin.CallStats{}
	for _, p := range processes {
		if p.UID != "" && p.Answered {
			total.Add(p.Calls)
			workers[p.UID] = p.Calls
		}
	}
	x.writeValue(http.StatusOK, jsonType, map[string]any{"total": total, "workers": workers, "latency_bounds_us": admin.LatencyBoundsMicros})
	return nil
}
