package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/pause"
)

const keysPoll = 500 * time.Millisecond

// Opening a pipe could block for ever.
var errNotRegular = errors.New("SHARDKEEL_API_KEYS_FILE is not a regular file")

// keysFile keeps a keyring equal to SHARDKEEL_API_KEYS_FILE. It reads the file by its
// path each time, so renames and swapped links count, and times of change do not.
type keysFile struct {
	cfg  config.Gateway
	ring *auth.Keyring
	// exposed says that one of the gateway's addresses is beyond loopback.
	exposed bool
	log     *slog.Logger
}

// A reading is the keys in the file, or why it cannot be used.
type reading struct {
	keys  config.Keys
	fault string
}

// run acts on a reading only once the next one agrees. A file that is half written
// can be valid and grant more than was meant, as "write" does beside "write@cart".
func (f keysFile) run(ctx context.Context) {
	if f.irregular() {
		return // such as a shell's <(…), which can be read only once
	}
	settled := reading{keys: f.ring.Keys()}
	for last := settled; pause.For(ctx, keysPoll); {
		var now reading
		var err error
		now.keys, err = f.read()
		if err != nil {
			now.fault = err.Error()
		}
		if reflect.DeepEqual(now, last) && !reflect.DeepEqual(now, settled) {
			settled = now
			f.apply(now)
		}
		last = now
	}
}

func (f keysFile) apply(r reading) {
	if r.fault != "" {
		f.log.Error("the file of API keys cannot be used, so the last good keys stay in force", "error", r.fault)
		return
	}
	f.ring.Replace(r.keys)
	f.log.Info("reloaded the API keys", "api_keys", len(r.keys))
}

func (f keysFile) irregular() bool {
	info, err := os.Stat(f.cfg.APIKeysFile)
	return err == nil && !info.Mode().IsRegular()
}

func (f keysFile) read() (config.Keys, error) {
	if f.irregular() {
		return nil, errNotRegular
	}
	keys, err := f.cfg.ReadAPIKeys()
	if err != nil {
		return nil, err
	}
	if err := checkSecrets(keys); err != nil && f.exposed {
		return nil, fmt.Errorf("the gateway listens beyond loopback, and %w", err)
	}
	return keys, nil
}
