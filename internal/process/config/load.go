package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/shardkeel/shardkeel/internal/wire/codec"
)

const (
	// A lease must outlast the two missed heartbeats that make a member suspect.
	minHeartbeatsPerLease = 3
	// maxSecretBytes stops a <NAME>_FILE that names a device or a data file.
	maxSecretBytes = 64 << 10
)

// LoadClient returns a client's settings, or an error that names every bad one.
func LoadClient(e Env) (Client, error) {
	return load(e, func(c *Client) error {
		c.resolve(e)
		return nil
	})
}

// LoadGateway returns a gateway's settings, or an error that names every bad one.
func LoadGateway(e Env) (Gateway, error) {
	return load(e, func(g *Gateway) error {
		g.resolve(e)
		g.APIKeysFile = unquote(e[Prefix+"API_KEYS"+fileSuffix])
		return errors.Join(g.checkAccess(), checkApart(g.AdminAddr, "HTTP_ADDR", g.HTTPAddr))
	})
}

// LoadWorker returns a worker's settings, or an error that names every bad one.
func LoadWorker(e Env) (Worker, error) {
	return load(e, func(w *Worker) error {
		w.resolve(e)
		if w.NodeName == "" {
			w.NodeName = hostName()
		}
		if w.WorkerVersion == "" {
			w.WorkerVersion = BuildVersion()
		}
		return errors.Join(w.checkLease(), w.completeAdvertiseAddr(), checkApart(w.AdminAddr, "LINK_ADDR", w.LinkAddr))
	})
}

// load checks each variable by itself, fills a T, and leaves it to finish to
// resolve defaults and check relations. The checks come before the library's
// parser because its errors name Go fields and would quote secrets.
func load[T any](e Env, finish func(*T) error) (T, error) {
	var cfg, zero T
	var errs []error
	clean := map[string]string{}
	for _, f := range fields(cfg) {
		value, err := f.read(e)
		errs = append(errs, err)
		clean[f.name] = value
	}
	if err := errors.Join(errs...); err != nil {
		return zero, err
	}
	if err := env.ParseWithOptions(&cfg, env.Options{Environment: clean, Prefix: Prefix}); err != nil {
		return zero, fmt.Errorf("read settings: %w", err)
	}
	if err := finish(&cfg); err != nil {
		return zero, err
	}
	return cfg, nil
}

// read returns the field's value in its usual spelling, or "" where it is not set.
func (f field) read(e Env) (string, error) {
	source, value := f.name, f.bare(e[f.name])
	if path := unquote(e[f.name+fileSuffix]); f.secret && path != "" {
		if value != "" {
			return "", fmt.Errorf("%s and %[1]s%s are both set; use one of them", f.name, fileSuffix)
		}
		var err error
		value, err = readSecret(path)
		if err != nil {
			return "", unreadableFile(f.name+fileSuffix, path, "the value of "+f.name, ", or set "+f.name, err)
		}
		source = "the content of " + f.name + fileSuffix
	}
	if value == "" {
		return "", nil
	}
	if f.fault != nil {
		if err := f.fault(value); err != nil {
			return "", fmt.Errorf("%s is not valid (the value is secret and not shown): %w; use %s", source, err, f.form.allowed)
		}
	}
	clean, ok := f.form.clean(value)
	switch {
	case ok:
		return clean, nil
	case f.secret:
		return "", fmt.Errorf("%s is not valid (the value is secret and not shown): use %s", source, f.form.allowed)
	default:
		return "", invalid(f.name, value, f.form.allowed)
	}
}

// bare takes off what surrounds a value. Quotes may be part of a secret, so
// there they go only if it is not valid with them.
func (f field) bare(value string) string {
	value = strings.TrimSpace(value)
	if f.secret && value != "" {
		if _, ok := f.form.clean(value); ok {
			return value
		}
	}
	return unquote(value)
}

// unquote drops spaces and one pair of quotes, which a shell would remove and
// docker's --env-file does not.
func unquote(value string) string {
	value = strings.TrimSpace(value)
	if len(value) >= 2 && (value[0] == '"' || value[0] == '\'') && strings.IndexByte(value[1:], value[0]) == len(value)-2 {
		return strings.TrimSpace(value[1 : len(value)-1])
	}
	return value
}

// unreadableFile reports the setting that names a secret's file. The secret itself is easily
// put where its path belongs, so the path is shown only if it leads into a real folder.
func unreadableFile(name, path, secret, otherWay string, err error) error {
	dir := filepath.Dir(path)
	if _, statErr := os.Stat(dir); statErr == nil && dir != filepath.Dir(dir) {
		return invalid(name, path, fmt.Sprintf("a readable file that holds %s (%v)", secret, err))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s is not valid (%w; the value may be secret and is not shown): use the path of a readable file%s", name, err, otherWay)
}

func invalid(name, value, allowed string) error {
	return fmt.Errorf("%s=%q is not valid: use %s", name, value, allowed)
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxSecretBytes {
		return "", fmt.Errorf("it is larger than %s", Bytes(maxSecretBytes))
	}
	text, err := codec.Text(content)
	if err != nil {
		return "", fmt.Errorf("it %w", err)
	}
	// Falling back to the default would quietly connect to the wrong place.
	value := strings.TrimSpace(string(text))
	if value == "" {
		return "", errors.New("it is empty")
	}
	return value, nil
}

func (c *Common) resolve(e Env) {
	c.RedisURLFile = unquote(e[Prefix+"REDIS_URL"+fileSuffix])
	if c.LogFormat != "" {
		return
	}
	c.LogFormat = "json"
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		c.LogFormat = "text"
	}
}

func hostName() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "worker"
}

func (w *Worker) checkLease() error {
	least := minHeartbeatsPerLease * w.HeartbeatInterval
	if w.LeaseTTL >= least {
		return nil
	}
	return invalid(Prefix+"LEASE_TTL", w.LeaseTTL.String(), fmt.Sprintf(
		"at least %s, which is %d times %sHEARTBEAT_INTERVAL (%s), or shorten that",
		least, minHeartbeatsPerLease, Prefix, w.HeartbeatInterval))
}

// completeAdvertiseAddr gives a bare host, such as a pod's IP, the link's port.
func (w *Worker) completeAdvertiseAddr() error {
	if _, _, ok := splitAddr(w.AdvertiseAddr); ok || w.AdvertiseAddr == "" {
		return nil
	}
	_, port, _ := splitAddr(w.LinkAddr)
	if port == 0 {
		return invalid(Prefix+"ADVERTISE_ADDR", w.AdvertiseAddr, "host:port, or give "+Prefix+"LINK_ADDR a fixed port")
	}
	w.AdvertiseAddr = net.JoinHostPort(w.AdvertiseAddr, fmt.Sprint(port))
	return nil
}

// checkApart refuses an admin address that another listener takes, since the
// system's "address already in use" would suggest another process.
func checkApart(admin, otherName, other string) error {
	adminHost, adminPort, _ := splitAddr(admin)
	otherHost, otherPort, _ := splitAddr(other)
	if adminPort == 0 || adminPort != otherPort {
		return nil
	}
	if adminHost != otherHost && !wildcard(adminHost) && !wildcard(otherHost) {
		return nil
	}
	return invalid(Prefix+"ADMIN_ADDR", admin, fmt.Sprintf("another port than %s%s (%s)", Prefix, otherName, other))
}
