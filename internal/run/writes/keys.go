// Package writes owns the life of each key that a run changes: its original, its writes, what reads
// show of it, its restore, and the read that proves the restore.
//
// It believes no acknowledgement. A key counts as restored only once it has been read back, and
// whatever has not been stays in the journal. It uses only clock.Clock, so it runs in virtual time too.
package writes

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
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
	// keptBytes counts the replies that are kept.
	keptMu    sync.Mutex
	keptBytes int
}

// route is a write route, and what has been learnt of it.
type route struct {
	target.Write
	index int
	name  string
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
	// canary is the reply just after that write, if it was compared with one from just before.
	canary []byte
	// refusedString is set once it has turned down a number that was sent as a string because the original is one.
	refusedString atomic.Bool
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

	set *Keys
	// rank is the key's place in the catalog, and so its row of cells.
	rank int64
	// absent is set if the key did not exist before the run.
	absent bool
	// keeper is as whom the key is checked and restored, and persona the target's number for that.
	keeper  profile.Owner
	persona int
	uses    []*use
	// originals has what must be put back, in that order. There is one for each source that the key's routes name.
	originals []*original
	// before has the values that preflight saw, on any route.
	before []results.Value

	// journalMu guards each use's values. Unlike mu it is held while the journal syncs, so no read takes it.
	journalMu sync.Mutex

	mu sync.Mutex
	// writes are in order of sending.
	writes []sentWrite
	// taken has every value drawn, if the key has several routes. earlier has those of its canary and of the command's earlier runs.
	taken, earlier map[results.Value]bool
	presence       presence
	// previous fires when the latest write that must go alone has ended.
	previous clock.Event
	// blocked says why the key takes no more writes, if it does not.
	blocked string
}

// use is a key as one write route changes it.
type use struct {
	route *route
	// original is nil if the route leaves its writes in place.
	original *original
	// readBacks names the routes that follow its writes and can be read beforehand.
	readBacks []string

	values sequence
	// ready has the values that the journal knows of and that have not been sent, and reserved counts all that it knows of.
	ready    []value
	reserved int

	// The key's mu guards the rest. changed is set once a write may have landed.
	changed, uncertain bool
	// followed is set once a read has been arranged to follow the latest write that was read ahead of.
	followed bool
	// latest is the newest acknowledged write.
	latest *results.Write
}

// Plan lists the keys that a profile writes. With seeded, the values follow from the profile's seed.
func Plan(p *profile.Profile, system System, seeded bool) *Keys {
	ks := newKeys(p, system)
	// Values must differ between real runs, or an entry left by the last run would pass for fresh.
	ks.random = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	if seeded {
		ks.random = rand.New(rand.NewPCG(p.Seed, 0))
	}
	for _, w := range p.Workloads {
		if !w.Writes() {
			continue
		}
		via, seenBy, ranks := ks.route(w.Write), p.Target.SeenBy(w.Write), w.WrittenRanks(p.Catalog(), p.Seed)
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
				u = &use{route: via}
				k.uses, via.keys = append(k.uses, u), append(via.keys, k)
			}
			if readsBack {
				u.readBacks = append(u.readBacks, w.ReadBack)
			}
			k.ComesAndGoes = k.ComesAndGoes || via.Does() != target.Update
			for _, name := range seenBy {
				k.Views[ks.readRoute(name)] = &View{}
			}
		}
	}
	return ks
}

func newKeys(p *profile.Profile, system System) *Keys {
	ks := &Keys{system: system, profile: p, byID: map[string]*Key{}, readNames: p.Target.ReadNames(), history: &History{}, secretColumns: sync.OnceValue(p.SecretColumns)}
	for index, name := range p.Target.WriteNames() {
		write := p.Target.Writes[name]
		ks.routes = append(ks.routes, &route{Write: write, index: index, name: name, fromDatabase: write.FromDatabase()})
	}
	return ks
}

func (ks *Keys) add(id string, keeper profile.Owner) *Key {
	k := &Key{ID: id, Index: len(ks.All), Views: make([]*View, len(ks.readNames)), set: ks, keeper: keeper, persona: ks.profile.Personas.Number(keeper.Persona)}
	ks.byID[id], ks.All = k, append(ks.All, k)
	return k
}

// Find returns the key with this id, or nil if the run does not write it.
func (ks *Keys) Find(id []byte) *Key { return ks.byID[string(id)] }

// Restores reports whether any key has an original to put back.
func (ks *Keys) Restores() bool {
	return slices.ContainsFunc(ks.All, func(k *Key) bool { return len(k.originals) > 0 })
}

// disposable is true of the reference shop. It ends with the run and has no other
// writer, so it is spared the extra reads and writes that guard someone's system.
func (ks *Keys) disposable() bool { return ks.system.Ephemeral || ks.profile.Shop != nil }

// route returns nil for a name that the profile does not have.
func (ks *Keys) route(name string) *route {
	at := slices.IndexFunc(ks.routes, func(r *route) bool { return r.name == name })
	if at < 0 {
		return nil
	}
	return ks.routes[at]
}

func (ks *Keys) readRoute(name string) int { return slices.Index(ks.readNames, name) }

func (ks *Keys) now() time.Duration { return ks.system.Clock.Now() }

func (k *Key) use(route int) *use {
	at := slices.IndexFunc(k.uses, func(u *use) bool { return u.route.index == route })
	if at < 0 {
		return nil
	}
	return k.uses[at]
}

// Request reads the key on a route, as the persona that checks it.
func (k *Key) Request(route int) *target.Request {
	return &target.Request{Route: route, ID: []byte(k.ID), Rank: k.rank, Persona: k.persona}
}

// ShownTo reports whether a persona's reads should show the key's writes.
func (k *Key) ShownTo(persona int) bool { return !k.keeper.Apart || persona == k.persona }

// Existed reports whether the key existed before the run.
func (k *Key) Existed() bool { return !k.absent }
