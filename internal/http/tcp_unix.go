//go:build linux || darwin

package httpapi

import (
	"math"
	"net"

	"golang.org/x/sys/unix"
)

// unsentBytes is how much the system may hold for a connection beyond what is on its way.
const unsentBytes = 128 << 10

// limitUnsent keeps megabytes from piling up in the system for each client that does not read.
// It also lets a write return as soon as a slow client has read a little, which tells the two apart.
func limitUnsent(conn *net.TCPConn) {
	// Where this fails, the connection still works.
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}

func maxOpenFiles() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
