package engine

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// writtenKeys is every key that the run may write. The set is fixed before the
// load starts, so that reads can look a key up without a lock.
type writtenKeys struct {
	byID map[string]*writtenKey
	all  []*writtenKey
}

type writtenKey struct {
	id   string
	rank int64
	// keeper is as whom the key is checked and restored, and persona the target's number for that.
	keeper  profiles.Keeper
	persona int
	// views is indexed by read route, and is nil where a route shows none of the key's writes.
	views []*view
	// uses has the write routes that may change the key.
	uses []*use
	// before has the values that preflight saw, on any route.
	before []results.Value
	// comesAndGoes is set if the run creates or deletes the key, so that "not found" is one of its values.
	comesAndGoes bool
	lookout      lookout
	// doubtedFrom is when a follower stops vouching for the key's existence.
	doubtedFrom time.Duration

	mu       sync.Mutex
	presence presence
	// previous fires when the latest write that must go alone has ended.
	previous clock.Event
	// blocked is set after an uncertain write without a version: it could land after the next one.
	blocked bool
}

// view is a written key as one read route shows it.
type view struct {
	before results.Observation
	watch  *results.Watch
	// consider looks at the layers if a read was stale.
	consider func(results.Observation)
	// closing is set while a closing read waits for its turn. The key's mu guards it.
	closing bool
}

// use is a written key as one write route changes it. The key's mu guards it during the load.
type use struct {
	route    int
	name     string
	effect   target.Effect
	values   target.Sequence
	original []byte
	// changed is set once a write may have landed.
	changed, uncertain bool
	// latest is the newest acknowledged write.
	latest *results.Write
	// readBacks names the routes that follow its writes and can be read beforehand.
	readBacks []string

	journalOnce sync.Once
	journalErr  error
	journalled  bool
}

func newWrittenKeys(p *profiles.Profile, seeded bool) *writtenKeys {
	// Values must differ between real runs, or an entry left by the last run would pass for fresh.
	source := rand.NewPCG(rand.Uint64(), rand.Uint64())
	if seeded {
		source = rand.NewPCG(p.Seed, 0)
	}
	random := rand.New(source)
	keys := &writtenKeys{byID: map[string]*writtenKey{}}
	reads := p.Target.ReadNames()
	for _, w := range p.Workloads {
		route, seenBy := slices.Index(p.Target.WriteNames(), w.Write), p.Target.SeenBy(w.Write)
		write, ranks := p.Target.Writes[w.Write], w.WrittenRanks(p.Catalog(), p.Seed)
		readsBack := w.ReadBack != "" && !p.OnlyReadsBack(w.ReadBack)
		for i, id := range w.WrittenIDs(p.Catalog(), p.Seed) {
			key := keys.byID[id]
			if key == nil {
				key = &writtenKey{id: id, rank: ranks[i], views: make([]*view, len(reads)), presence: presence{known: !w.Absent, since: beforeLoad}}
				key.keeper, key.doubtedFrom = p.KeepersOf(w)[0], clock.Forever
				key.persona = p.Personas.Number(key.keeper.Persona)
				if w.Absent {
					key.rank = 0
				}
				keys.byID[id], keys.all = key, append(keys.all, key)
			}
			if key.use(route) == nil {
				key.uses = append(key.uses, &use{route: route, name: w.Write, effect: write.Does(), values: write.Values.Sequence(random)})
			}
			if u := key.use(route); readsBack {
				u.readBacks = append(u.readBacks, w.ReadBack)
			}
			key.comesAndGoes = key.comesAndGoes || write.Does() != target.Update
			for _, name := range seenBy {
				key.views[slices.Index(reads, name)] = &view{}
			}
		}
	}
	return keys
}

func (k *writtenKey) use(route int) *use {
	if at := slices.IndexFunc(k.uses, func(u *use) bool { return u.route == route }); at >= 0 {
		return k.uses[at]
	}
	return nil
}

func (k *writtenKey) request(route int) *target.Request {
	return &target.Request{Route: route, ID: []byte(k.id), Rank: k.rank, Persona: k.persona}
}

// nextValue passes over any value that the key was seen to hold before the run.
func (k *writtenKey) nextValue(u *use) (string, bool) {
	if u.effect == target.Delete {
		return "", true
	}
	for {
		text, ok := u.values.Next()
		if value := results.NewValue(text); !ok || value != results.NewValue(string(u.original)) && !slices.Contains(k.before, value) {
			return text, ok
		}
	}
}

// observation returns what a read showed of a key, if anything.
func (k *writtenKey) observation(reply *target.Reply) (results.Observation, bool) {
	if k.comesAndGoes && reply.NotFound() {
		return results.Observation{Absent: true}, true
	}
	return results.Observation{Text: reply.Value, Version: reply.Version}, reply.Fate == results.Answered && reply.HasValue
}
