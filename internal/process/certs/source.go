// Package certs reads certificates from the files that settings name, follows
// changes to those files, and makes the TLS configurations that use them.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// rereadAfter is how long handshakes trust the last reading of the files.
	rereadAfter = time.Second
	// maxFileBytes has room for a system's whole bundle of CAs.
	maxFileBytes = 4 << 20
)

// Files is one group of settings. Any of them may be empty.
type Files struct {
	// Prefix comes before CERT_FILE, KEY_FILE, CA_FILE and NAME in the settings' names.
	Prefix        string
	Cert, Key, CA string
	// Name is what the other end's certificate must be valid for.
	Name string
	// Mutual asks for all three files, and for a certificate that the CA
	// vouches for as both client and server.
	Mutual bool
}

// Source is the latest good content of a group's files.
type Source struct {
	files Files
	log   *slog.Logger

	mu     sync.Mutex
	good   *material
	readAt time.Time
	warned bool
}

type material struct {
	text  [3]string       // of the certificate, the key and the CA
	cert  tls.Certificate // empty without a certificate
	roots *x509.CertPool  // nil for the system's
}

// Open reads the files. It returns nil if none of the group is set, and its
// error names the setting at fault.
func Open(f Files, log *slog.Logger) (*Source, error) {
	if f.Cert+f.Key+f.CA+f.Name == "" {
		return nil, nil
	}
	switch {
	case f.Mutual && (f.Cert == "" || f.Key == "" || f.CA == ""):
		return nil, fmt.Errorf("set all of %sCERT_FILE, %[1]sKEY_FILE and %[1]sCA_FILE, or no %[1]s* setting", f.Prefix)
	case (f.Cert == "") != (f.Key == ""):
		return nil, fmt.Errorf("set both %sCERT_FILE and %[1]sKEY_FILE, or neither", f.Prefix)
	}
	m, err := f.load(nil)
	if err != nil {
		return nil, err
	}
	return &Source{files: f, log: log, good: m, readAt: time.Now()}, nil
}

// current compares contents, since a swapped symbolic link or a copy that
// keeps its time would pass for unchanged.
func (s *Source) current() *material {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) < rereadAfter {
		return s.good
	}
	m, err := s.files.load(s.good)
	if err != nil && !s.warned {
		s.log.Warn("keeping the last good TLS files", "error", err)
	}
	s.readAt, s.warned = time.Now(), err != nil
	if err == nil && m != s.good {
		s.good = m
		s.log.Info("TLS files reloaded", "settings", s.files.Prefix+"*")
	}
	return s.good
}

// load returns last if the files still hold it.
func (f Files) load(last *material) (m *material, err error) {
	m = &material{}
	for i, file := range [...]struct{ setting, path string }{{"CERT_FILE", f.Cert}, {"KEY_FILE", f.Key}, {"CA_FILE", f.CA}} {
		if file.path == "" {
			continue
		}
		m.text[i], err = ReadPEM(file.path)
		if err != nil {
			return nil, f.bad(file.setting, err, "the path of a readable PEM file")
		}
	}
	if last != nil && last.text == m.text {
		return last, nil
	}
	if f.CA != "" {
		authorities, err := parse(m.text[2])
		if err != nil {
			return nil, f.bad("CA_FILE", err, "a PEM file of CA certificates")
		}
		m.roots = pool(authorities)
	}
	if f.Cert != "" {
		if err := f.loadPair(m); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (f Files) loadPair(m *material) error {
	chain, err := parse(m.text[0])
	if err != nil {
		return f.bad("CERT_FILE", err, "a PEM file with the certificate first, and then any intermediates")
	}
	if leaf, now := chain[0], time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		err := fmt.Errorf("it holds from %s to %s", leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
		return f.bad("CERT_FILE", err, "a current certificate, or correct the clock")
	}
	m.cert, err = tls.X509KeyPair([]byte(m.text[0]), []byte(m.text[1]))
	if err != nil {
		return f.bad("KEY_FILE", err, "the certificate's private key, in PEM with no passphrase")
	}
	if !f.Mutual {
		return nil
	}
	// Peers would refuse it, and it is easier to mend here than from their logs.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := m.verify(chain, usage, f.Name); err != nil {
			return f.bad("CERT_FILE", err, fmt.Sprintf(
				"a certificate for both serverAuth and clientAuth, from a CA in %sCA_FILE, and for %[1]sNAME if that is set", f.Prefix))
		}
	}
	return nil
}

// bad shows no value, because a key is easily put where its path belongs.
func (f Files) bad(setting string, cause error, use string) error {
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathErr.Err
	}
	return fmt.Errorf("%s%s is not valid (%w): use %s", f.Prefix, setting, cause, use)
}

// ReadPEM returns the text of a PEM file, which may have a byte-order mark.
func ReadPEM(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("it is larger than %d bytes", maxFileBytes)
	}
	return string(content), err
}

// parse refuses a file that is cut short, as one is while it is being written.
func parse(text string) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		all = append(all, cert)
	}
	switch {
	case len(all) < strings.Count(text, "-----BEGIN CERTIFICATE-----"):
		return nil, errors.New("a certificate in it is damaged or cut short")
	case len(all) == 0:
		return nil, errors.New("it holds no certificate")
	}
	return all, nil
}

func pool(all []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range all {
		p.AddCert(cert)
	}
	return p
}
