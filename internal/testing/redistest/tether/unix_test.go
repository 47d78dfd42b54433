//go:build unix

package tether

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestFrozenChildDiesWithItsKilledParent(t *testing.T) {
	if os.Getenv("TETHER_PARENT") != "" {
		actAsParent(t)
		return
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TETHER_PARENT=1")
	cmd.Stdout = w
	parent, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()
	_ = w.Close()
	_ = r.SetReadDeadline(time.Now().Add(30 * time.Second))
	if line, err := bufio.NewReader(r).ReadString('\n'); line != "frozen\n" {
		t.Fatalf("the parent said %q, %v", line, err)
	}

	parent.Kill()
	// The child holds the pipe too, so the pipe ends only when the child has.
	if _, err := io.ReadAll(r); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

func actAsParent(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	cmd.Stdout = os.Stdout
	child, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Freeze(); err != nil {
		t.Fatal(err)
	}
	fmt.Println("frozen")
	<-child.Done()
}
