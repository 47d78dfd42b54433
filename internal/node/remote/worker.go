package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/router/throttle"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
)

// firstRetry is the longest wait between reads while a manifest has never been read.
const firstRetry = 500 * time.Millisecond

// Worker is the stock worker: an App that also hosts what its endpoints offer.
//
// A member's types are fixed when it joins. So for a changed manifest the process
// starts a second member, and lets the first leave once that is up. To the cluster
// it is a rolling update, in which no type is ever without a host.
type Worker struct {
	cfg      sk.Config
	settings config.Worker // the same as cfg
	interval time.Duration
	newApp   func(more ...sk.Option) *sk.App
	sources  []*source
	plain    *sk.App // the only App, where there are no endpoints
	door     door
	current  atomic.Pointer[worker.Worker]
	// throttle outlasts the members, as a request to an endpoint can.
	throttle  *throttle.Gate
	up, ended chan struct{}
}

// source is an endpoint and what has been read from it.
type source struct {
	*endpoint
	// latest is the last valid manifest, and refused one with which no member could join.
	latest, refused *manifest
	complaint       string
}

// NewWorker returns a worker with the settings of the environment and the
// options. It calls register for each App that it makes.
func NewWorker(register func(*sk.App), options ...sk.Option) (*Worker, error) {
	w := &Worker{up: make(chan struct{}), ended: make(chan struct{})}
	w.newApp = func(more ...sk.Option) *sk.App {
		app := sk.NewApp(slices.Concat(options, more)...)
		register(app)
		return app
	}
	app := w.newApp()
	cfg, appErr := app.Config()
	remote, err := config.LoadRemote(config.Environ())
	if err = errors.Join(appErr, err); err != nil {
		return nil, err
	}
	telemetry.AdoptSDKLog(cfg.Logger)
	redis.AdoptClientLog(cfg.Logger)
	if len(remote.RemoteEndpoints) == 0 {
		w.plain = app
		return w, nil
	}
	w.cfg = cfg
	if w.settings, err = config.LoadWorker(config.Environ().Override(w.cfg).With("ADMIN_ADDR", w.cfg.AdminAddr)); err != nil {
		return nil, err
	}
	w.interval = remote.RemoteManifestInterval
	for i := range remote.RemoteEndpoints {
		w.sources = append(w.sources, &source{endpoint: newEndpoint(i, remote, w.cfg.MaxStateBytes, w.cfg.Logger)})
	}
	return w, nil
}

// WaitUp waits as App.WaitUp does, and so also for every manifest.
func (w *Worker) WaitUp(ctx context.Context) error {
	if w.plain != nil {
		return w.plain.WaitUp(ctx)
	}
	select {
	case <-w.up:
		return nil
	case <-w.ended:
		return errors.New("the worker has stopped")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run serves until ctx ends, and then drains.
func (w *Worker) Run(ctx context.Context) (err error) {
	if w.plain != nil {
		return w.plain.Run(ctx)
	}
	defer close(w.ended)
	w.throttle = throttle.New(currentPermits{w})
	defer w.throttle.Close()
	for _, s := range w.sources {
		defer s.transports.close()
		defer s.patient.close()
	}
	if w.door.listener, err = net.Listen("tcp", w.cfg.LinkAddr); err != nil {
		return fmt.Errorf("listen on SHARDKEEL_LINK_ADDR: %w", err)
	}
	var accepting sync.WaitGroup
	accepting.Go(w.door.run)
	defer accepting.Wait()
	defer func() { _ = w.door.listener.Close() }()
	// The process is there before its first member, and outlasts each.
	adminAddr, stopAdmin, err := worker.ServeAdmin(w.settings, w.cfg.Logger, w.current.Load)
	if err != nil {
		return err
	}
	defer stopAdmin()
	w.cfg.Logger.Info("worker listening", "link", w.door.listener.Addr().String(), "admin", adminAddr)

	manifests := w.awaitManifests(ctx)
	if manifests == nil {
		return nil
	}
	m, err := w.join(ctx, manifests, nil)
	if m == nil {
		return err
	}
	if m.app.WaitUp(ctx) == nil {
		close(w.up)
	}
	for {
		select {
		case <-m.done:
			return m.err
		case <-time.After(w.interval):
			w.read(ctx)
			m = w.follow(ctx, m)
		}
	}
}

// awaitManifests returns a manifest for each endpoint, or nil once ctx has ended.
func (w *Worker) awaitManifests(ctx context.Context) []*manifest {
	for {
		w.read(ctx)
		var manifests []*manifest
		for _, s := range w.sources {
			if s.latest == nil {
				continue
			}
			if err := checkDistinct(append(manifests, s.latest)...); err != nil {
				s.complain(err)
			} else {
				manifests = append(manifests, s.latest)
			}
		}
		if len(manifests) == len(w.sources) {
			return manifests
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(min(w.interval, firstRetry)):
		}
	}
}

// read asks all endpoints side by side, so that slow ones do not add up.
func (w *Worker) read(ctx context.Context) {
	var reading sync.WaitGroup
	for _, s := range w.sources {
		reading.Go(func() {
			switch m, err := s.manifest(ctx); {
			case ctx.Err() != nil:
			case err != nil:
				s.complain(err)
			case !same(m, s.latest):
				s.latest, s.refused, s.complaint = m, nil, ""
			}
		})
	}
	reading.Wait()
}

// complaintEvery is how often a fault that stays the same is logged again.
const complaintEvery = time.Minute

func (s *source) complain(err error) {
	complaint := fmt.Sprint(time.Now().Truncate(complaintEvery).Unix(), err)
	if complaint != s.complaint {
		s.complaint = complaint
		s.log.Warn("a remote manifest cannot be used; the last good one stays in force, and without one the worker stays unready", "error", err)
	}
}

func same(a, b *manifest) bool { return a != nil && b != nil && a.digest == b.digest }

// follow replaces a member for each manifest that has changed, one by one so that
// a bad one holds up no other, and returns the member that then serves.
func (w *Worker) follow(ctx context.Context, m *member) *member {
	for i, s := range w.sources {
		if ctx.Err() != nil || same(s.latest, m.manifests[i]) || same(s.latest, s.refused) {
			continue
		}
		manifests := slices.Clone(m.manifests)
		manifests[i] = s.latest
		if err := errors.Join(checkDistinct(manifests...), checkNotLowered(m.manifests[i], s.latest)); err != nil {
			s.complain(err)
			continue
		}
		next, err := w.join(ctx, manifests, m)
		if next == nil {
			if !errors.As(err, new(notOpened)) {
				s.refused = s.latest
			}
			if err != nil {
				s.complain(err)
			}
			continue
		}
		if err := m.leave(); err != nil {
			s.log.Warn("the member for the earlier manifest did not leave cleanly", "error", err)
		}
		m = next
		s.log.Info("a changed remote manifest is in force")
	}
	return m
}
