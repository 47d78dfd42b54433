package tls

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// identity is a certificate and its key, in memory and in files.
type identity struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
	ca                *identity // itself, for a CA
}

func newCA(t *testing.T) *identity {
	return (*identity)(nil).issue(t, "ca", func(c *x509.Certificate) {
		c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign
	})
}

// issue signs for one host name or IP address. A nil ca signs with the new key.
func (who *identity) issue(t *testing.T, host string, changes ...func(*x509.Certificate)) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	dir := t.TempDir()
	made := &identity{key: key, certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem"), ca: who, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}}
	if ip := net.ParseIP(host); ip != nil {
		made.cert.IPAddresses = []net.IP{ip}
	} else {
		made.cert.DNSNames = []string{host}
	}
	for _, change := range changes {
		change(made.cert)
	}
	if who == nil {
		made.ca = made
	}
	der, err := x509.CreateCertificate(rand.Reader, made.cert, made.ca.cert, key.Public(), made.ca.key)
	must(t, err)
	made.cert, err = x509.ParseCertificate(der)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(made.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, os.WriteFile(made.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return made
}

// https is the settings that serve HTTPS as id.
func (who *identity) https() []string {
	return []string{"SHARDKEEL_TLS_CERT_FILE=" + who.certFile, "SHARDKEEL_TLS_KEY_FILE=" + who.keyFile}
}

// on is the settings that use who on "LINK" or "REDIS", followed by more.
func (who *identity) on(what string, more ...string) []string {
	prefix := "SHARDKEEL_" + what + "_TLS_"
	return append([]string{prefix + "CERT_FILE=" + who.certFile, prefix + "KEY_FILE=" + who.keyFile, prefix + "CA_FILE=" + who.ca.certFile}, more...)
}

// become overwrites the files of who and of its CA with those of next.
func (who *identity) become(t *testing.T, next *identity) {
	t.Helper()
	for to, from := range map[string]string{who.certFile: next.certFile, who.keyFile: next.keyFile, who.ca.certFile: next.ca.certFile} {
		content, err := os.ReadFile(from)
		must(t, err)
		must(t, os.WriteFile(to, content, 0o600))
	}
}

func (who *identity) trusted() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(who.cert)
	return &tls.Config{RootCAs: roots}
}
