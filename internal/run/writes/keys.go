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
	// strays is nil if no written value could be told under another key.
	strays *strayFinder
	// load is nil until BeginLoad.
	load *load
	// keptBytes counts the replies that are kept.
	keptMu    sync.Mutex
	keptBytes int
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

	keys *Keys
	// rank is the key's place in the catalog, and so its row of cells.
	rank int64
	// absent is set if the key did not exist before the run.
	absent bool
	// owner is the persona that checks and restores the key, and persona its number in a target.Request.
	owner   profile.Owner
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
	// previous fires when the latest write has ended, on a key whose writes may not overlap.
	previous clock.Event
	// blockedBy says why the key takes no more writes, if it does not.
	blockedBy string
}

// routeUse is the pair of a key and one write route that changes it.
type routeUse struct {
	route *route
	// original is nil if the route leaves its writes in place.
	original *original
	// readBacks names the routes that follow its writes and can be read beforehand.
	readBacks []string

	values sequence
	// ready has the values that are in the journal and have not been sent yet. reserved counts all that were put there.
	ready    []value
	reserved int

	// The key's mu guards the rest. changed is set once a write may have landed.
	changed, uncertain bool
	// followed is set once the guard has planned its read after a write. Its next read before a write clears it.
	followed bool
	// latest is the newest acknowledged write, and latestAnswer its reply.
	latest       *results.Write
	latestAnswer keptAnswer
	// begun is set once the load has sent a write.
	begun bool
}

// Plan lists the keys that a profile writes. With seeded, the values follow from the profile's seed.
func Plan(p *profile.Profile, system System, seeded bool) *Keys {
	ks := newKeys(p, system)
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
		for i, id := range w.WrittenIDs(p.Catalog(), p.Seed) {
			k := ks.byID[id]
			if k == nil {
				k = ks.add(id, p.OwnersOf(w)[0])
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
				u.readBacks = append(u.readBacks, w.ReadBack)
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
	ks := &Keys{system: system, profile: p, byID: map[string]*Key{}, readNames: p.Target.ReadNames(), history: &History{}, secretColumns: sync.OnceValue(p.SecretColumns)}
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

func (ks *Keys) add(id string, owner profile.Owner) *Key {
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

// original is what a key held before the run, according to one source, and how to put that back.
// During the load the key's mu guards it.
type original struct {
	// value is the snapshot of the entry if the target is a cache.
	value
	absent bool
	// byOthers is set once a value that someone else wrote has taken the first one's place.
	byOthers bool
	// leaveAsIs is set while that value is the key's latest, so that no restore may be sent.
	leaveAsIs bool
	// routes restore it: the key's update routes, and the opposite of one that creates or deletes it.
	routes []*route
	// usedRoutes has those of them that are needed to take back a write of this run. No other is sent, or journalled.
	usedRoutes []*route
	// checks are the reads that can prove the restore. With hasSource, the first shows what is stored.
	checks    []*check
	hasSource bool
	// unconditional is set for a journal of format 1. That lacks the written values, so none can be told from another's.
	unconditional bool

	// reply is the whole reply of documentCheck. Its body is nil if there is nothing to damage.
	reply document
	// maskedReply is that body as the journal may have it.
	maskedReply string
	// noise is how many words of a reply that is no JSON differ between two reads.
	noise int
	// recent is the latest reply from before a write, if that did not come from a cache, and recentAt its time.
	recent   document
	recentAt time.Duration
	// comparedRoutes names the routes for which the replies just before and just after a write were compared,
	// and changed has a fingerprint of each field that differed.
	comparedRoutes []string
	changed        map[string]string
	// backToBack is set if those two reads were a canary's, and so close together that no other writer is likely between them.
	backToBack bool
	// damaged is set if an earlier process found damage, and may have repaired it.
	damaged bool
	// unexplained is a value that the key held after an earlier restore.
	unexplained *results.Value
	// converted, if set, is what to send so that the store will show the original.
	converted *value

	// inJournal is set while the journal has it as pending.
	inJournal bool
	// pending is set from its first write until a restore ends, and outcome says how the last one did.
	pending bool
	outcome outcome
}

// check is one route on which a key is read back.
type check struct {
	// route indexes the read routes, or is database.
	route int
	// before is what it showed before the run, which may be the original in another form. It is nil if that is the original itself.
	before *results.Value
	// shown is set once it has shown one of this run's writes, and verbatim if that was just as it had been sent.
	shown, verbatim bool
	// wasAbsent is set if its last read was "not found".
	wasAbsent bool
}

// documentCheck is the one whose whole reply is searched for damage, or nil.
func (o *original) documentCheck() *check {
	return find(o.checks, func(c *check) bool { return c.route != database })
}

// isSource reports whether the check shows what is stored.
func (o *original) isSource(c *check) bool { return o.hasSource && c == o.checks[0] }

func (o *original) checkOn(route int) *check {
	return find(o.checks, func(c *check) bool { return c.route == route })
}

func (o *original) usedRoutesThat(effect target.Effect) []*route {
	return slices.DeleteFunc(slices.Clone(o.usedRoutes), func(r *route) bool { return r.Does() != effect })
}

// keepReply is slow for a large reply, so it is called without the key's mu, and its result with it.
func (k *Key) keepReply(o *original, r reading) (keep func()) {
	masked := k.keys.maskReply(r.body)
	return func() { o.reply, o.maskedReply = document{r.body, r.text}, masked }
}

// maxDelay is how long a write may take to land and to be shown.
func (k *Key) maxDelay(o *original) time.Duration {
	var settle time.Duration
	for _, r := range o.routes {
		settle = max(settle, r.Settle)
	}
	return k.keys.profile.Target.Timeout + settle
}

// restoreRoute returns the route that takes a use back, or nil if there is none.
func (k *Key) restoreRoute(u *routeUse) *route {
	switch does := u.route.Does(); {
	case !u.route.Restores(), k.absent && does != target.Create:
		return nil
	case k.absent, does == target.Delete:
		return k.keys.opposite(u.route)
	}
	return u.route
}

// sortOriginals brings a key back into existence before anything of it is updated.
func (k *Key) sortOriginals() {
	order := func(o *original) int {
		return min(slices.IndexFunc(o.routes, func(r *route) bool { return r.Does() == target.Create }), 0)
	}
	slices.SortStableFunc(k.originals, func(a, b *original) int { return order(b) - order(a) })
}

// History lets the runs of one command share what the first of them learnt. The zero value is ready.
type History struct {
	keys map[string]*Key
	// canaries has each write route that has had its canary write, by name.
	canaries map[string]*route
}

// Remember shares history with the command's other runs, so that a value which an earlier one wrote, and
// a lagging copy still shows, is not taken for the original. It comes before ReadOriginals.
func (ks *Keys) Remember(history *History) {
	if history != nil {
		ks.history = history
	}
}

// inherit takes over the values that earlier runs wrote to the key, and returns it as the last of them had it.
func (h *History) inherit(k *Key) *Key {
	earlier := h.keys[k.ID]
	if earlier != nil {
		earlier.retireWrites()
		k.earlierValues = earlier.earlierValues
	}
	return earlier
}

func (h *History) record(ks *Keys) {
	if h.keys == nil {
		h.keys, h.canaries = map[string]*Key{}, map[string]*route{}
	}
	for _, k := range ks.All {
		h.keys[k.ID] = k
	}
}

// retireWrites forgets the key's writes, which have been restored, and keeps only their values.
func (k *Key) retireWrites() {
	for _, w := range k.writes {
		k.earlierValues = withValue(k.earlierValues, w.value)
	}
	k.writes, k.drawn, k.blockedBy = nil, nil, ""
}

func withValue(values map[results.Value]bool, v results.Value) map[results.Value]bool {
	if values == nil {
		values = map[results.Value]bool{}
	}
	if !v.Absent {
		values[v] = true
	}
	return values
}
