package target

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/template"
)

// What only some protocols can do is in the interfaces below. A caller asks for one with a type assertion.

// Preconnector is a Target that can open connections before the load needs them.
type Preconnector interface {
	// Preconnect opens so many connections for a read route, and leaves them idle. Failures are left for the load to find.
	Preconnect(route, connections int)
}

// FileFreer is a Target whose idle connections may use up the process's open files.
type FileFreer interface {
	// FreeFiles closes the idle connections if files have run out, so that those of one route do not keep another from restoring.
	FreeFiles()
}

// Prober is a Target that judges its own preflight read, since it has none of the routes that Config.Probe knows how to judge.
type Prober interface {
	// Probe sends the read. It leaves Probe.Route to the caller.
	Probe(request *Request) Probe
}

// Inspector is a Target that can show a whole reply.
type Inspector interface {
	// Inspect is Do that also returns the whole reply, whatever its status.
	Inspect(*Request, *Reply) Raw
}

// Previewer is a Target that can tell what a request is made of, without sending it.
type Previewer interface {
	// Preview returns what would be sent for the request.
	Preview(*Request) Preview
	// Columns lists the key file's columns that the request's route uses.
	Columns(*Request) []int
}

// Cache is a Target that is the cache itself, with no service in front. Its entries have an expiry, and may go at any time.
type Cache interface {
	// Snapshot reads a key into reply. If that is answered, original is the Value of the write that Restores the key.
	Snapshot(request *Request, reply *Reply) (original string)
	// Restored reports whether a later snapshot shows the key as original had it.
	Restored(original, snapshot string) bool
}

// Filler is a Target that adds an entry after each miss if Config.Fill is set, and can remove those entries again.
type Filler interface {
	// CheckRemoval returns why their removal would be refused, with a remedy. It changes nothing.
	CheckRemoval() error
	// Mark begins the value of each entry that this run fills, and no other value.
	Mark() string
	// UseMark has the fills carry the mark of another worker, which will remove them. It comes before the load.
	UseMark(mark string)
	// Survey returns ids by which the servers can be known again, and whether any would evict keys to make room.
	Survey() (ids []string, evicts bool)
}

// Batcher is a Target whose servers take many reads in one round trip.
type Batcher interface {
	Target
	// Sharded reports whether there can be more than one node.
	Sharded() bool
	// NodeOf numbers the server that the request goes to. Numbers are small, and keep their meaning.
	NodeOf(request *Request) int
	// DoBatch sends a workload's reads to one node together, and waits for their ends or their timeout.
	DoBatch(node int, batch []Exchange)
}

// Exchange is one read of a batch.
type Exchange struct {
	Request *Request
	Reply   *Reply
	// Early is how long before the batch's last read this one ended.
	Early time.Duration
}

// Preview is a request as it would be sent. Any part may hold secrets.
type Preview struct {
	Method, Path string
	// Headers has a line for each.
	Headers string
	Body    []byte
	Syntax  template.Syntax
}

// Varier is a Target whose caches may keep several copies of a reply, one for each way of asking that cachedrill itself chooses.
type Varier interface {
	// Variants names those that the read route's replies have called for so far, as in "Accept-Encoding: gzip". There is always at least one.
	Variants(route int) []string
}

// Preparer is a Target whose requests may need others first.
type Preparer interface {
	// TryPreparing logs in for the request, and sends those of its before requests that change nothing.
	// Its error has a key in the target block. conclusive says that another key would fare no better.
	TryPreparing(*Request) (conclusive bool, err error)
}

// Separator is a Target whose readers may be taken for its writer, whom a service may show what it shows no one else.
// Both methods come before the load.
type Separator interface {
	// KeepAgentsApart forbids sending any write but a restore with the readers' User-Agent.
	KeepAgentsApart()
	// SetApart tries a read without the credentials that it has from the whole target. Doing without those that it
	// can spare becomes one of the route's variants. It returns what the read and the write still have in common.
	SetApart(read, write *Request) Likeness
}

// Likeness is how surely a service can take a reader for the writer.
type Likeness uint8

const (
	// Apart is for two clients.
	Apart Likeness = iota
	// SameKey is for two that share what the service may ask of all its clients, such as an API key.
	SameKey
	// SameLogin is for two that share a cookie, or a header that changes what they are shown.
	SameLogin
)

// Pacer is a Target that sends requests of its own, such as logins, and so has to keep to a run's rate cap itself.
type Pacer interface {
	// Pace has wait called before each request that is not Admitted. It comes before the first request.
	Pace(wait func())
}
