//go:build unix

package gateway

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

// keyOf gives a line of a file of keys. Every secret here begins with hunter2.
func keyOf(name string) string { return name + ":hunter2-is-long-enough-" + name + ":read\n" }

// A followed file is a file of keys that begins with the key ann, and what a gateway makes of it.
type followed struct {
	t    *testing.T
	path string
	ring *auth.Keyring

	mu  sync.Mutex
	log strings.Builder
}

func followFile(t *testing.T, exposed bool) *followed {
	f := &followed{t: t, path: filepath.Join(t.TempDir(), "keys")}
	f.save(keyOf("ann"))
	cfg, err := config.LoadGateway(config.Env{"SHARDKEEL_API_KEYS_FILE": `"` + f.path + `"`})
	f.must(err)
	f.ring = auth.NewKeyring(cfg.APIKeys)
	go keysFile{cfg: cfg, ring: f.ring, exposed: exposed, log: slog.New(slog.NewTextHandler(f, nil))}.run(t.Context())
	time.Sleep(keysPoll / 2) // so that no change coincides with a reading
	return f
}

func (f *followed) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *followed) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *followed) save(text string) { f.must(os.WriteFile(f.path, []byte(text), 0o600)) }

// want checks the first key in force 2 s from now, and the one line that is logged in a minute.
func (f *followed) want(name, logged string) {
	f.t.Helper()
	time.Sleep(2 * time.Second)
	if got := f.ring.Keys()[0].Name; got != name {
		f.t.Errorf("the key %s is in force, want %s", got, name)
	}
	time.Sleep(time.Minute)
	f.mu.Lock()
	defer f.mu.Unlock()
	if log := f.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, logged) || strings.Contains(log, "hunter2") {
		f.t.Errorf("the log has %q, want one line with %q and no secret", log, logged)
	}
	f.log.Reset()
}

func TestKeysFollowTheirFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followFile(t, false)
		f.save("\ufeffbob:hunter2:read\r\n\r\n")
		f.want("bob", "reloaded")

		// As Kubernetes does it: the file is a link through a link, and that one is replaced.
		dir := filepath.Dir(f.path)
		replaceLink := func(target, path string) {
			f.must(os.Symlink(target, path+".new"))
			f.must(os.Rename(path+".new", path))
		}
		replaceLink("data/keys", f.path)
		for _, name := range []string{"cy", "di"} {
			f.must(os.Mkdir(filepath.Join(dir, name), 0o700))
			f.must(os.WriteFile(filepath.Join(dir, name, "keys"), []byte(keyOf(name)), 0o600))
			replaceLink(name, filepath.Join(dir, "data"))
			f.want(name, "reloaded")
		}
	})
}

func TestABadFileKeepsTheLastGoodKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followFile(t, true)
		for text, why := range map[string]string{
			" \n":                         "it is empty",
			",":                           "holds no key",
			keyOf("bob") + "hunter2":      "key 2 does not have three parts",
			"bob:hunter2:read":            "could be guessed",
			strings.Repeat("\n", 1+1<<16): "larger than",
		} {
			f.save(text)
			f.want("ann", why)
		}
		f.must(os.Remove(f.path))
		f.want("ann", "no such file")
		f.must(syscall.Mkfifo(f.path, 0o600))
		f.want("ann", "not a regular file")
		f.must(os.Remove(f.path))
		f.save(keyOf("bob"))
		f.want("bob", "reloaded")
	})
}

func TestAHalfWrittenFileIsNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := followFile(t, false)
		f.save("bob:hunter2:write")
		time.Sleep(keysPoll)
		f.save("bob:hunter2:write@cart=a")
		f.want("bob", "reloaded") // once, so never with the wider scope
	})
}
