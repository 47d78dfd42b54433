package link

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"

	"github.com/shardkeel/shardkeel/internal/process/certs"
)

// Mode is how a worker's link is protected. Its member record holds it, so no
// caller negotiates, and none can be talked down to plain text.
type Mode string

// The modes.
const (
	Plain   Mode = ""       // for a worker that only its own machine reaches
	Derived Mode = "secret" // mutual TLS, with keys derived from the cluster's secret
	Files   Mode = "files"  // mutual TLS, with the certificates of LINK_TLS_*
)

// Security is how a process's links are protected.
type Security struct {
	// TLS is nil without LINK_TLS_*. With it, no link of the process has another mode than Files.
	TLS *certs.Source
	// Log hears of processes whose TLS settings do not fit this one's.
	Log *slog.Logger

	worker Mode // of the member that is dialled
}

// To returns s for dialling a member whose record has this mode.
func (s Security) To(worker Mode) Security {
	s.worker = worker
	return s
}

const (
	// The first bytes of TLS records. HTTP/2 begins with neither.
	tlsHandshake = 22
	tlsAlert     = 21

	// A caller with derived keys offers this protocol name, so that a worker can say why it refused.
	derivedProtocol = "shardkeel-derived"
)

var (
	errOtherIsPlain    = errors.New("it has no TLS on its link, and this process has")
	errOtherIsTLS      = errors.New("it has TLS on its link, and this process has none")
	errOtherHasFiles   = errors.New("it has TLS files for its link, and this process has none")
	errOtherLacksFiles = errors.New("it has no TLS files for its link, and this process has")
)

const mismatchAdvice = "give every process SHARDKEEL_LINK_TLS_* settings from one CA, or none"

// disagreement tells a live process with other settings from a broken connection.
func disagreement(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	return isOp && op.Op == "remote error" || errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.Is(err, errOtherIsPlain) || errors.Is(err, errOtherIsTLS)
}
