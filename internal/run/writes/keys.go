// Package writes owns the life of each key that a run changes: its original, its writes, what reads
// show of it, its restore, and the read that proves the restore.
//
// It believes no acknowledgement. A key counts as restored only once it has been read back, and
// whatever has not been stays in the journal. It uses only clock.Clock, so it runs in virtual time too.
//
// A run calls Plan, ReadOriginals (preflight.go), WriteCanaries and Guard (guard.go), then Begin, Verify and End around each
// write (write.go, answer.go), Observe and FindStray after each read (observe.go, strays.go), and last Audit and Restore.
// Undo calls Resume and Restore.
package writes

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/ratecap"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// System is what the keys are read and written through.
type System struct {
	Clock  clock.Clock
	Target target.Target
	// Row, if set, runs database.value on the primary.
	Row func(id string) (text string, found bool, err error)
	// Evict, if set, removes the key's entry from the cache.
	Evict func(id string) error
	// Say, if set, is told how far slow work has got.
	Say func(string)
	// Today is the wall-clock time, by which a timestamp is known to be the system's own. It is zero in a simulation.
	Today time.Time
	// Ephemeral is set if the system ends with the run and has no other writer, as the reference shop
	// does. It is then spared the extra reads and writes that guard someone's data.
	Ephemeral bool
	// MaxInFlight, if set, is the most requests that the target may have at once.
	MaxInFlight int
	// RateCap is set if the run has one, and the target does not keep to it by itself.
	RateCap *ratecap.Cap
}

// Keys is every key that a run may write. The set is fixed before the load
// starts, so that reads can look a key up without a lock.
type Keys struct {
	All []*Key
	// Warnings are what ReadOriginals has to say.
	Warnings []string
	// CountsLeaks is set if a bound needs to know how many replies FindStray has checked.
	CountsLeaks bool
	// OnCanary, if set, is called between a canary's write and its restore, unless the write did damage. The time is the system's.
	OnCanary func(key *Key, seenBy []int, value results.Value, written time.Duration)

	system  System
	profile *profile.Profile
	byID    map[string]*Key
	// readNames and routes are in the order of target.Request.Route.
	readNames []string
	routes    []*route
	random    *rand.Rand
	// journal is nil unless UseJournal was called.
	journal *journal.Journal
	// resumed is set if the keys come from a journal, and so may have had a restore already.
	resumed bool
	// keepAsIs is the user's word that whatever a key holds, other than a written value, is right.
	keepAsIs bool
	history  *History
	// secretColumns names the key file's columns that are credentials.
	secretColumns func() []string
	guard         *guard
	// plan has what each key may hold, and is indexed as All is.
	plan []keyPlan
	// readBacks names the routes that follow a use's writes and can be read beforehand. Only preflight needs it.
	readBacks map[*routeUse][]string
	// strays is nil if no written value could be told under another key.
	strays *strayFinder
	// load is nil until BeginLoad.
	load    *load
	replies *replyStore
}

// route is a write route, and what has been learnt of it.
type route struct {
	target.Write
	index int
	name  string
	// seenBy indexes the read routes that show its writes.
	seenBy []int
	// keys are those that it may write.
	keys []*Key
	// fromDatabase is set if its originals come from database.value.
	fromDatabase bool
	// noise is how many words of its source's reply differ between two reads, if that is no JSON.
	noise int
	// typical is an existing key's value, for the keys that it creates.
	typical value
	// rehearsal is the edit of its first key, if it edits in place.
	rehearsal target.Rehearsal
	// sample is what the values of a key that has none are like.
	sample     value
	findSample sync.Once
	// harmless has the fields that its canary write changed without damage.
	harmless []string
	// canaryReply is the reply just after that write, if it was compared with one from just before.
	canaryReply []byte
	// refusedString is set once it has turned down a number that was sent as a string because the original is one.
	refusedString atomic.Bool
	// firstRefusal quotes the first reply that turned down a value.
	firstRefusal atomic.Pointer[string]
}

// Key is one key that the run may write.
type Key struct {
	ID string
	// Index is its place in Keys.All.
	Index int
	// Views is indexed by read route, and is nil where a route shows none of the key's writes.
	Views []*View
	// ComesAndGoes is set if the run creates or deletes the key, so that "not found" is one of its values.
	ComesAndGoes bool
	// absent is set if the key did not exist before the run.
	absent bool
	// blockedBy says why the key takes no more writes, if it does not. mu guards it.
	blockedBy blockage

	keys *Keys
	// rank is the key's place in the catalog, and so its row of cells.
	rank int64
	// owner is the persona that checks and restores the key, and persona its number in a target.Request.
	owner   *profile.Owner
	persona int
	uses    []*routeUse
	// originals has what must be put back, in that order. There is one for each source that the key's routes name.
	originals []*original
	// before has the values that preflight saw, on any route.
	before []results.Value

	// journalMu guards each use's values. Unlike mu it is held while the journal syncs, so no read takes it.
	journalMu sync.Mutex

	mu sync.Mutex
	// writes are in order of sending.
	writes []sentWrite
	// drawn has every value chosen for it, if it has several routes. earlierValues has those of its canary and of the command's earlier runs.
	drawn, earlierValues map[results.Value]bool
	presence             presence
	// previous fires when the latest write has ended, on a key whose writes may not overlap. It is nil from then on.
	previous clock.Event
}

// routeUse is the pair of a key and one write route that changes it.
type routeUse struct {
	route *route
	// original is nil if the route leaves its writes in place.
	original *original

	values sequence
	// ready has the values that are in the journal and have not been sent yet. reserved counts all that were put there, up to maxReserved.
	ready    []value
	reserved int32

	// The key's mu guards the rest. changed is set once a write may have landed.
	changed, uncertain bool
	// followed is set once the guard has planned its read after a write. Its next read before a write clears it.
	followed bool
	// begun is set once the load has sent a write.
	begun bool
	// latest is the newest acknowledged write.
	latest *acknowledgedWrite
}

type acknowledgedWrite struct {
	Summary
	answer keptAnswer
}

// Plan lists the keys that a profile writes. With seeded, the values follow from the profile's seed.
func Plan(p *profile.Profile, system System, seeded bool) *Keys {
	ks := newKeys(p, system)
	ks.readBacks = map[*routeUse][]string{}
	ks.CountsLeaks = p.HasAssertionOn(metric.Leaks.Name)
	// Values must differ between real runs, or an entry left by the last run would pass for fresh.
	ks.random = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	if seeded {
		ks.random = rand.New(rand.NewPCG(p.Seed, 0))
	}
	for _, w := range p.Workloads {
		if !w.Writes() {
			continue
		}
		via, ranks := ks.route(w.Write), w.WrittenRanks(p.Catalog(), p.Seed)
		readsBack := w.ReadBack != "" && !p.OnlyReadsBack(w.ReadBack)
		owner := &p.OwnersOf(w)[0]
		for i, id := range w.WrittenIDs(p.Catalog(), p.Seed) {
			k := ks.byID[id]
			if k == nil {
				k = ks.add(id, owner)
				k.absent, k.presence = w.Absent, presence{known: !w.Absent, since: beforeLoad, until: clock.Forever}
				if !w.Absent {
					k.rank = ranks[i]
				}
			}
			u := k.use(via.index)
			if u == nil {
				u = &routeUse{route: via}
				k.uses, via.keys = append(k.uses, u), append(via.keys, k)
			}
			if readsBack {
				ks.readBacks[u] = append(ks.readBacks[u], w.ReadBack)
			}
			k.ComesAndGoes = k.ComesAndGoes || via.Does() != target.Update
			for _, route := range via.seenBy {
				k.Views[route] = &View{}
			}
		}
	}
	return ks
}

func newKeys(p *profile.Profile, system System) *Keys {
	ks := &Keys{system: system, profile: p, byID: map[string]*Key{}, readNames: p.Target.ReadNames(), history: &History{}, replies: &replyStore{}, secretColumns: sync.OnceValue(p.SecretColumns)}
	for index, name := range p.Target.WriteNames() {
		write := p.Target.Writes[name]
		r := &route{Write: write, index: index, name: name, fromDatabase: write.FromDatabase()}
		for _, read := range p.Target.SeenBy(name) {
			r.seenBy = append(r.seenBy, ks.readRoute(read))
		}
		ks.routes = append(ks.routes, r)
	}
	return ks
}

func (ks *Keys) add(id string, owner *profile.Owner) *Key {
	k := &Key{ID: id, Index: len(ks.All), Views: make([]*View, len(ks.readNames)), keys: ks, owner: owner, persona: ks.profile.Personas.Number(owner.Persona)}
	ks.byID[id], ks.All = k, append(ks.All, k)
	return k
}

// load is what the package's own reads need to know of the load that they go beside.
type load struct {
	clock   clock.Clock
	workers int
	count   func(route string, read results.Observation)
}

// BeginLoad has the package's own reads counted from now on, so that their queries are not taken for the load's.
// run is the load's clock. count may be nil, and workers is 0 for a run in one process.
func (ks *Keys) BeginLoad(run clock.Clock, workers int, count func(route string, read results.Observation)) {
	ks.load = &load{run, workers, count}
}

// countRead counts a read that has just ended. One of a source of truth is a miss unless it says otherwise.
func (ks *Keys) countRead(route string, isSource bool, r reading) {
	if l := ks.load; l != nil && l.count != nil && l.clock.Now() < ks.profile.Duration {
		l.count(route, results.Observation{Sent: l.clock.Now(), Hit: r.cached != "", Miss: r.cached == "" && isSource})
	}
}

// Find returns the key with this id, or nil if the run does not write it.
func (ks *Keys) Find(id []byte) *Key { return ks.byID[string(id)] }

// Restores reports whether any key has an original to put back.
func (ks *Keys) Restores() bool {
	return slices.ContainsFunc(ks.All, func(k *Key) bool { return len(k.originals) > 0 })
}

// route returns nil for a name that the profile does not have.
func (ks *Keys) route(name string) *route {
	return find(ks.routes, func(r *route) bool { return r.name == name })
}

// opposite returns the route that takes back a create or a delete, or nil.
func (ks *Keys) opposite(r *route) *route { return ks.route(ks.profile.Target.Opposite(r.Write)) }

// routesInUse are the write routes that have keys.
func (ks *Keys) routesInUse() []*route {
	return slices.DeleteFunc(slices.Clone(ks.routes), func(r *route) bool { return len(r.keys) == 0 })
}

// find returns the first item that matches, or nil.
func find[T any](items []*T, matches func(*T) bool) *T {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return items[at]
	}
	return nil
}

func (ks *Keys) readRoute(name string) int { return slices.Index(ks.readNames, name) }

func (ks *Keys) now() time.Duration { return ks.system.Clock.Now() }

func (k *Key) use(route int) *routeUse {
	return find(k.uses, func(u *routeUse) bool { return u.route.index == route })
}

// Request reads the key on a route as a reader does, with the persona that checks it.
func (k *Key) Request(route int) *target.Request {
	return &target.Request{Route: route, ID: []byte(k.ID), Rank: k.rank, Persona: k.persona}
}

// sourceOf returns the read route that shows what a write route has stored, or database, or noSource.
func (ks *Keys) sourceOf(r *route) int {
	switch {
	case r.StoredIn != "", r.RestoreFrom != "" && !r.fromDatabase:
		return ks.readRoute(r.Truth())
	case r.fromDatabase:
		return database
	}
	return noSource
}

// isWritersRoute reports whether the package's own reads on a route are the writer's. A source of truth is read as the writer, and so
// is a route that only follows writes. Any other read is to show what visitors see, and a service may spare a writer its caches.
func (ks *Keys) isWritersRoute(read int) bool {
	name := ks.readNames[read]
	return !slices.ContainsFunc(ks.routes, func(r *route) bool { return slices.Contains(r.seenBy, read) }) ||
		slices.ContainsFunc(ks.routes, func(r *route) bool { return r.RestoreFrom == name || r.StoredIn == name })
}

// ShownTo reports whether a persona's reads should show the key's writes.
func (k *Key) ShownTo(persona int) bool { return !k.owner.PerPersona || persona == k.persona }

// Existed reports whether the key existed before the run.
func (k *Key) Existed() bool { return !k.absent }

func (ks *Keys) nameOf(c *check) string {
	if c.route == database {
		return target.Database
	}
	return ks.readNames[c.route]
}

// targetIsCache reports whether the keys are a cache's entries, which have an expiry and may go at any time.
func (ks *Keys) targetIsCache() bool {
	_, isCache := ks.system.Target.(target.Cache)
	return isCache
}
