package node

import (
	"context"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// addressCheck is how often a worker with no address, or a doubtful one, looks again.
const addressCheck = time.Second

// advertised returns the address at which others reach the link.
func (w *Worker) advertised(ctx context.Context, listening net.Addr) (string, error) {
	if w.alone {
		return aloneAddress, nil
	}
	own := listening.(*net.TCPAddr)
	switch {
	case w.cfg.AdvertiseAddr != "":
		return w.cfg.AdvertiseAddr, nil
	case !own.IP.IsUnspecified():
		return own.String(), nil
	}
	ip, err := localIPTowards(ctx, w.cfg.RedisURL)
	return net.JoinHostPort(ip.String(), strconv.Itoa(own.Port)), err
}

// awaitAddress waits out a network that is away. It reports false if ctx ends first.
func (w *Worker) awaitAddress(ctx context.Context, listening net.Addr) (string, bool) {
	for warned := false; ; warned = true {
		address, err := w.advertised(ctx, listening)
		if err == nil {
			return address, true
		}
		if !warned {
			w.log.Warn("waiting for a route to Redis, to advertise its address; or set SHARDKEEL_ADVERTISE_ADDR", "error", err)
		}
		if !pause.For(ctx, addressCheck) {
			return "", false
		}
	}
}

// followAddress ends the incarnation if its machine is given another address,
// as a container may be when its network returns. A member's address is fixed.
func (in *incarnation) followAddress(life context.Context, listening net.Addr, published string) {
	for pause.For(life, addressCheck) {
		if in.links.Usable(in.uid) {
			continue
		}
		if now, err := in.advertised(life, listening); err == nil && now != published {
			in.log.Warn("this worker's address has changed", "from", published, "to", now)
			// Amend fails only when life ends.
			_ = in.watcher.Amend(life, in.uid, func(s *record.Standing) { s.Status = record.Down })
		}
	}
}

func (w *Worker) warnOfLoopback(ctx context.Context, listening net.Addr) {
	if w.alone || w.cfg.AdvertiseAddr != "" || !listening.(*net.TCPAddr).IP.IsLoopback() {
		return
	}
	if ip, err := localIPTowards(ctx, w.cfg.RedisURL); err == nil && !ip.IsLoopback() {
		w.log.Warn("Redis is on another machine, but only this one can reach the link; set SHARDKEEL_LINK_ADDR", "link", listening.String())
	}
}

// localIPTowards asks the routing table. Connecting a UDP socket sends nothing.
func localIPTowards(ctx context.Context, redisURL string) (net.IP, error) {
	host := "localhost"
	if u, err := url.Parse(redisURL); err == nil && u.Hostname() != "" {
		host = u.Hostname()
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(host, "6379"))
	if err != nil {
		return nil, err
	}
	ip := conn.LocalAddr().(*net.UDPAddr).IP
	return ip, conn.Close()
}
