package dev

import (
	"net"
	"testing"
)

func TestPortIsStableAndYieldsToAnotherProgram(t *testing.T) {
	dir := t.TempDir()
	pick := func() string {
		port, err := pickPort(dir)
		if err != nil {
			t.Fatal(err)
		}
		return port
	}
	first := pick()
	if again := pick(); again != first {
		t.Fatalf("got %s and then %s", first, again)
	}
	other, err := net.Listen("tcp", net.JoinHostPort(loopback, first))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = other.Close() }()
	if second, again := pick(), pick(); second == first || again != second {
		t.Fatalf("with %s taken, got %s and then %s", first, second, again)
	}
}
