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

// Toxiproxy is the API of Toxiproxy servers. Each toxic's Server must have its secrets filled in.
type Toxiproxy interface {
	// CheckProxy makes sure that the proxy exists and is enabled, and returns the address of the server behind it.
	CheckProxy(Toxic) (upstream string, err error)
	// Add puts the toxic on every reply that crosses the proxy.
	Add(toxic Toxic, kind string, attributes map[string]int64) error
	// Remove succeeds only when Toxiproxy says that it has no such toxic.
	Remove(Toxic) error
}
