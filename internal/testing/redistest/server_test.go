package redistest

import (
	"os"
	"strings"
	"testing"
)

// A cached package does not run, and so announces nothing. This test keeps one
// line about the missing server in every run.
func TestSaysWhenTheEmbeddedStoreStandsIn(t *testing.T) {
	if Available() {
		return
	}
	// The cache is keyed on the times of the directories that a test enters,
	// and every run of the go command changes this one.
	t.Chdir(os.TempDir())
	Missing(t, "redis-server is not on the PATH: tests use the embedded store, and those that need a real Redis are skipped")
}

func TestRestartKeepsPortAndData(t *testing.T) {
	t.Parallel()
	s := Real(t, AppendOnly())
	s.MustDo("SET", "k", []byte("v"))
	s.Kill()
	if _, err := s.Do("PING"); err == nil {
		t.Fatal("a killed server answered")
	}
	s.Restart()
	if got := s.MustDo("GET", "k"); got != "v" {
		t.Fatalf("GET = %v, want v", got)
	}
}

func TestFrozenServerAnswersAfterThaw(t *testing.T) {
	t.Parallel()
	s := Real(t)
	s.Freeze()
	reply := send(s.Addr, "PING")
	wantSilence(t, reply)
	s.Thaw()
	wantReply(t, reply, "PONG")
}

func TestClusterRefusesCrossSlotCommands(t *testing.T) {
	t.Parallel()
	s := Cluster(t)
	s.MustDo("MSET", "{a}1", 1, "{a}2", 2)
	if _, err := s.Do("MSET", "a", 1, "b", 2); err == nil || !strings.Contains(err.Error(), "CROSSSLOT") {
		t.Fatalf("got %v, want CROSSSLOT", err)
	}
}
