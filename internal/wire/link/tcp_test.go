package link

import (
	"net"
	"net/netip"
	"testing"
)

func TestOnlyALinkThatStaysOnItsMachineIsPlain(t *testing.T) {
	for _, c := range []struct {
		listening, advertised string
		want                  Mode
	}{
		{"127.0.0.1:7070", "127.0.0.1:7070", Plain},
		{"[::1]:7070", "localhost:9", Plain},
		{"[::]:7070", "127.0.0.1:7070", Derived},
		{"192.0.2.1:7070", "192.0.2.1:7070", Derived},
		{"127.0.0.1:7070", "192.0.2.1:7070", Derived},
		{"127.0.0.1:7070", "tunnel.example:7070", Derived},
	} {
		if got := new(TCP).mode(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.listening)), c.advertised); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
