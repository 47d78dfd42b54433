//go:build !linux && !darwin

package httpapi

import (
	"math"
	"net"
)

func limitUnsent(*net.TCPConn) {}

func maxOpenFiles() int { return math.MaxInt32 }
