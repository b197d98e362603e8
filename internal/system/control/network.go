package control

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

// Prober opens paths through the network.
type Prober interface {
	// Open checks the URL, which may hold ${env:NAME}. It does not connect.
	Open(through string, certificates *tlsconfig.Config) (Path, error)
}

// Path is a way to a server. It is safe for concurrent use.
type Path interface {
	// Measure times a reply of size bytes, or the smallest one if size is 0. The
	// time to connect is not in the result, but counts towards limit.
	Measure(size int, limit time.Duration) (time.Duration, error)
	Close()
}

// The ways in which a network fault makes Path.Measure fail.
var (
	ErrSilent = errors.New("no reply came")
	ErrCut    = errors.New("the connection was cut")
)
