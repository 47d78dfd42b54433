package certs

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"
)

// The two ends have different keys, so an end's own handshake cannot be replayed to it.
const (
	workerEnd = "shardkeel link worker"
	callerEnd = "shardkeel link caller"
)

var errOtherKey = errors.New("its key is not the one that this cluster's secret gives for this member")

// DerivedServer is for the connections to the member uid, from holders of secret.
func DerivedServer(secret, uid string) (*tls.Config, error) {
	return derived(secret, uid, workerEnd, callerEnd)
}

// DerivedClient is for a connection to the member uid, which must hold secret.
func DerivedClient(secret, uid string) (*tls.Config, error) {
	return derived(secret, uid, callerEnd, workerEnd)
}

// derived makes both ends' keys, and admits exactly the other's. A certificate
// only carries its key, so no CA, name or expiry is checked.
func derived(secret, uid, ownEnd, otherEnd string) (*tls.Config, error) {
	own, err := deriveKey(secret, uid, ownEnd)
	if err != nil {
		return nil, err
	}
	other, err := deriveKey(secret, uid, otherEnd)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: ownEnd},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // "never", by RFC 5280
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, own.Public(), own)
	if err != nil {
		return nil, fmt.Errorf("make the link's certificate: %w", err)
	}
	want := other.Public().(ed25519.PublicKey)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: own}},
		SessionTicketsDisabled: true,
		// With these two, the handshake proves only that the other end has its
		// certificate's private key. VerifyConnection judges that key.
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !want.Equal(state.PeerCertificates[0].PublicKey) {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: errOtherKey}
			}
			return nil
		},
	}, nil
}

func deriveKey(secret, uid, end string) (ed25519.PrivateKey, error) {
	if secret == "" {
		return nil, errors.New("the cluster has no secret to derive the link's keys from")
	}
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, end+" "+uid, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the link's key: %w", err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}
