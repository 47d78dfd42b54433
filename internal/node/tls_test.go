package node

import (
	"net"
	"net/netip"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/link"
)

func TestOnlyALinkThatStaysOnItsMachineIsPlain(t *testing.T) {
	for _, c := range []struct {
		listening, advertised string
		want                  link.Mode
	}{
		{"127.0.0.1:7070", "127.0.0.1:7070", link.Plain},
		{"[::1]:7070", "localhost:9", link.Plain},
		{"[::]:7070", "127.0.0.1:7070", link.Derived},
		{"192.0.2.1:7070", "192.0.2.1:7070", link.Derived},
		{"127.0.0.1:7070", "192.0.2.1:7070", link.Derived},
		{"127.0.0.1:7070", "tunnel.example:7070", link.Derived},
	} {
		w := &Worker{Client: &Client{}}
		if got := w.linkMode(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.listening)), c.advertised); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
