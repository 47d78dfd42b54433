package proc

import (
	"context"
	"slices"
)

// Port 0 lets each program pick its own ports, so no two can race for one.
var (
	gatewayEnv = []string{"SHARDKEEL_LOG_FORMAT=json", "SHARDKEEL_HTTP_ADDR=127.0.0.1:0", "SHARDKEEL_ADMIN_ADDR=127.0.0.1:0"}
	workerEnv  = []string{"SHARDKEEL_LOG_FORMAT=json", "SHARDKEEL_LINK_ADDR=127.0.0.1:0", "SHARDKEEL_ADMIN_ADDR=127.0.0.1:0"}
)

// AsGateway returns the spec with a gateway's addresses on free loopback ports.
func (s Spec) AsGateway() Spec {
	s.Env = slices.Concat(gatewayEnv, s.Env)
	return s
}

// AsWorker returns the spec with a worker's addresses on free loopback ports.
func (s Spec) AsWorker() Spec {
	s.Env = slices.Concat(workerEnv, s.Env)
	return s
}

// Gateway is a gateway that listens.
type Gateway struct {
	*Process
	Admin
	URL string // of the public API
}

// Worker is a worker that listens.
type Worker struct {
	*Process
	Admin
	LinkAddr string
}

// StartGateway starts a gateway and waits until it listens, not until it is ready.
func StartGateway(ctx context.Context, spec Spec) (*Gateway, error) {
	p, r, err := startUntil(ctx, spec.AsGateway(), "gateway listening")
	if err != nil {
		return nil, err
	}
	return &Gateway{Process: p, Admin: Admin{"http://" + r.Text("admin")}, URL: "http://" + r.Text("http")}, nil
}

// StartWorker starts a worker and waits until it listens, not until it is up.
func StartWorker(ctx context.Context, spec Spec) (*Worker, error) {
	p, r, err := startUntil(ctx, spec.AsWorker(), "worker listening")
	if err != nil {
		return nil, err
	}
	return &Worker{Process: p, Admin: Admin{"http://" + r.Text("admin")}, LinkAddr: r.Text("link")}, nil
}

// UID waits until the worker has been up, and returns its latest UID.
func (w *Worker) UID(ctx context.Context) (string, error) {
	r, err := w.AwaitRecord(ctx, "member up")
	return r.Text("uid"), err
}

func startUntil(ctx context.Context, spec Spec, msg string) (*Process, Record, error) {
	p, err := Start(spec)
	if err != nil {
		return nil, nil, err
	}
	r, err := p.AwaitRecord(ctx, msg)
	if err != nil {
		p.Kill()
		return nil, nil, err
	}
	return p, r, nil
}
