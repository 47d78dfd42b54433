package node

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
)

// advertised returns the address at which others reach the link.
func (w *Worker) advertised(listening net.Addr) (string, error) {
	if w.cfg.AdvertiseAddr != "" {
		return w.cfg.AdvertiseAddr, nil
	}
	own := listening.(*net.TCPAddr)
	towardsRedis, err := localIPTowards(w.cfg.RedisURL)
	if !own.IP.IsUnspecified() {
		if err == nil && own.IP.IsLoopback() && !towardsRedis.IsLoopback() {
			w.log.Warn("Redis is on another machine, but only this one can reach the link; set SHARDKEEL_LINK_ADDR", "link", own.String())
		}
		return own.String(), nil
	}
	if err != nil {
		return "", fmt.Errorf("find the address that routes to Redis; set SHARDKEEL_ADVERTISE_ADDR instead: %w", err)
	}
	return net.JoinHostPort(towardsRedis.String(), strconv.Itoa(own.Port)), nil
}

// localIPTowards asks the routing table. Connecting a UDP socket sends nothing.
func localIPTowards(redisURL string) (net.IP, error) {
	host := "localhost"
	if u, err := url.Parse(redisURL); err == nil && u.Hostname() != "" {
		host = u.Hostname()
	}
	conn, err := net.Dial("udp", net.JoinHostPort(host, "6379"))
	if err != nil {
		return nil, err
	}
	ip := conn.LocalAddr().(*net.UDPAddr).IP
	return ip, conn.Close()
}
