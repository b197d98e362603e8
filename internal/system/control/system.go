// Package control is the seam between faults and what they act on: the interfaces that
// the real clients and the models implement, and the plain data that passes through them.
package control

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

// System is what faults act on. A part is nil if the profile does not name it.
// The real clients and the shop's models implement the same interfaces, and every
// call returns within a few seconds.
type System struct {
	Cache    Cache
	CacheKey keyname.Format
	// LooksLikeID, if set, reports whether text could be a key's id.
	LooksLikeID func(text string) bool
	// CacheDisposable is the profile's word that everything on the cache's servers may go.
	CacheDisposable bool
	// RunLength is how long the load lasts, which a fault without `for` does too. It is 0 if unknown.
	RunLength time.Duration
	// KeyID gives the id of the key at a rank; 1 is the most popular.
	KeyID func(rank int64) string
	// Processes is set only for a cache that cachedrill started itself.
	Processes Processes
	Replica   Replica
	// ShopDatabase, ShopRelease, ShopSettings and ShopOrigin are set only for the reference shop.
	ShopDatabase ShopDatabase
	ShopRelease  ShopRelease
	ShopSettings ShopSettings
	ShopOrigin   ShopOrigin
	// ShopPreflight is set only for the reference shop. See SetPreflight.
	ShopPreflight func(on bool)
	// ShopReplicas is set only for the reference shop, if its cache has replicas.
	ShopReplicas ShopReplicas
	Network      Prober
	Toxiproxy    Toxiproxy
	// Pages is set from preflight on.
	Pages Pages
	// Filler is set only for a Valkey target.
	Filler FillerRemover
	// Commands is set only if the user allows the profile to run commands.
	Commands *command.Runner
	// Env looks up ${env:NAME} in the address of Toxiproxy.
	Env func(name string) (string, error)
}

// SetPreflight says whether the reads that come are preflight's, which must not warm the reference shop's caches.
func (s System) SetPreflight(on bool) {
	if s.ShopPreflight != nil {
		s.ShopPreflight(on)
	}
}

// Scope is what a fault would touch, as preflight found it. It is for showing to the user.
type Scope struct {
	// Servers names each one by its address and its identity.
	Servers []string
	// Keys is a sample of the cache keys that would be lost.
	Keys []string
}

// ShopDatabase controls how long the reference shop's queries take.
type ShopDatabase interface {
	QueryTime() time.Duration
	SetQueryTime(time.Duration)
	// TimeQuery runs the shop's own query, outside its queue, and measures it.
	TimeQuery() (time.Duration, error)
}

// ShopRelease controls the format of the reference shop's cache keys.
type ShopRelease interface {
	// NextKeys is a pattern for the names that the shop will use after Deploy.
	NextKeys() string
	Deploy()
	// Release numbers the running release, and RollBack returns to an earlier one and its keys.
	Release() int64
	RollBack(release int64)
}

// ShopSettings changes the reference shop while it serves. Settings go by their paths in a profile's shop block.
type ShopSettings interface {
	// CanChange refuses settings that this shop's stack cannot change.
	CanChange(settings map[string]string) error
	// Change lays settings over those in force, and Revert takes away the change of that name, if there is one.
	Change(name string, settings map[string]string) error
	Revert(name string) error
	// Setting returns the value that the shop is working with, and the one that the changes in force ask for.
	Setting(path string) (working, asked string)
	// LoseReplica cuts the shop off from one of its database replicas, or lets it back.
	LoseReplica(replica int, lost bool)
	// LiveReplicas says of each database replica whether it gets queries.
	LiveReplicas() []bool
}

// ShopOrigin controls the reference shop's pages, which stand behind its edge.
type ShopOrigin interface {
	SetFailing(bool)
	// TryPage renders a page as it would for the edge.
	TryPage() error
}

// ShopReplicas controls the replication within the reference shop's cache.
type ShopReplicas interface {
	// CutReplicas keeps a shard's replicas from receiving anything, or lets them catch up. They can still be promoted.
	CutReplicas(shard int, cut bool) error
	// Replicates reports whether a write to the shard's primary reaches a replica, allowing wait beyond the usual lag.
	Replicates(shard int, wait time.Duration) (bool, error)
}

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
	// AtProxy says who is connected to a Toxiproxy on this machine, or has been since the first call.
	// listen is the proxy's address. If it is empty, the path's own port is taken.
	AtProxy(listen string) Clients
	// AtServer asks the server who else is connected: from the proxy's address, if the path is to cross one.
	AtServer(viaProxy bool, limit time.Duration) (Clients, error)
	Close()
}

// Clients says who uses a path.
type Clients int

// What can be known of a path's clients.
const (
	Unknown Clients = iota
	OnlyUs
	Others
)

// ClientLister is a connection on a Path whose server lists its clients.
type ClientLister interface {
	// Clients returns the host that the server sees this connection come from, and that of each application's connection.
	Clients(context.Context) (own string, others []string, err error)
}

// The ways in which a network fault makes Path.Measure fail.
var (
	ErrSilent = errors.New("no reply came")
	ErrCut    = errors.New("the connection was cut")
)

// Toxiproxy is the API of Toxiproxy servers. Each toxic's Server must have its secrets filled in.
type Toxiproxy interface {
	// CheckProxy makes sure that the proxy exists and is enabled.
	CheckProxy(Toxic) (Proxy, error)
	// Add puts the toxic on every reply that crosses the proxy.
	Add(toxic Toxic, kind string, attributes map[string]int64) error
	// Changed says how the toxic is no longer as Add made it, or "" if it is.
	Changed(toxic Toxic, attributes map[string]int64) (string, error)
	// Remove succeeds only when Toxiproxy says that it has no such toxic.
	Remove(Toxic) error
}

// Proxy has the address where a proxy listens, and that of the server behind it.
type Proxy struct{ Listen, Upstream string }

// Toxic names one toxic of one proxy in a Toxiproxy server.
type Toxic struct {
	// Server is the URL of Toxiproxy's API. It may hold ${env:NAME}.
	Server string `json:"server"`
	Proxy  string `json:"proxy"`
	Name   string `json:"name"`
}

// ProxyURL is the proxy's address in the API.
func (t Toxic) ProxyURL() string {
	return strings.TrimRight(t.Server, "/") + "/proxies/" + url.PathEscape(t.Proxy)
}

// URL is the toxic's address in the API.
func (t Toxic) URL() string { return t.ProxyURL() + "/toxics/" + url.PathEscape(t.Name) }

// FillStep is the journal's name for a run's fills. No chaos step can have it, because of the dot.
const FillStep = "target.fill"

// Filler describes the entries that one run's fills add to a Valkey target.
type Filler struct {
	// Mark begins each of their values, and no other value.
	Mark string `json:"mark"`
	// Key is the target's key, and MaxTTL the longest that such an entry lives. They are for people.
	Key    string        `json:"key"`
	MaxTTL time.Duration `json:"max_ttl"`
	// Servers has the ids that the servers gave at Seen, so that finding nothing on another server is not taken for a removal.
	// Spaces part them, since an undo must be comparable.
	Servers string    `json:"servers,omitempty"`
	Seen    time.Time `json:"seen,omitzero"`
}

// FillerRemover is a target that can take its fills back.
type FillerRemover interface {
	// RemoveFiller succeeds only once it has read that no entry with the mark is left.
	RemoveFiller(Filler) error
}
