package fault

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// maxPurged is how many keys can be purged one by one in a second or so.
	maxPurged = 10_000
	// maxWatched is how many of the purged keys are read to confirm it. Each read refills its key.
	maxWatched = 10
)

var purgeKind = kind{
	name:     "purge",
	instant:  true,
	evicts:   true,
	spreads:  true,
	effects:  RemovesEntriesOnce | PurgesCopies,
	validate: validatePurge,
	prepare:  preparePurge,
}

func validatePurge(s Step, _ time.Duration) error {
	given := slices.DeleteFunc([]bool{s.Key != "", len(s.Keys) > 0, s.Top != 0}, func(is bool) bool { return !is })
	switch {
	case len(given) > 1:
		return problem.At("key", "the step says twice what is purged; give one of key, keys and top, or none for all keys")
	case len(given) == 0 && s.Keys != nil:
		return problem.At("keys", "the list is empty; name some keys, or remove it to purge all")
	case s.Top < 0 || s.Top > maxPurged:
		return problem.At("top", "%s keys cannot be purged together; use 1 to %s", units.Count(s.Top), units.Count(maxPurged))
	case len(s.Keys) > maxPurged:
		return problem.At("keys", "there are %s keys; keep to %s", units.Count(len(s.Keys)), units.Count(maxPurged))
	default:
		return nil
	}
}

func preparePurge(s Step, system control.System) (fault, error) {
	if system.Pages == nil {
		return nil, problem.At("type", "purge needs an HTTP target; use flush or expire instead")
	}
	route, err := system.Pages.Route(s.Read)
	if err != nil {
		return nil, problem.Under("read", err)
	}
	p := &purge{route: route, all: !s.namesKeys(), patient: s.Confirm > 0 || s.Observe}
	count := s.Top
	switch reach := route.PurgeReach(); {
	case s.delegated() && p.all, reach == control.PurgesAll && p.all:
		count = min(route.Keys(), maxWatched)
		p.oneRequest = true
	case s.delegated():
	case reach == control.NoPurge:
		return nil, problem.At("read", `the route %s has no purge request; add one under target.reads.%[1]s, as in purge: {path: "/products/${id}"}`, route.Name())
	case reach == control.PurgesAll:
		return nil, problem.At("type", "the purge request of %s is the same for every key, so it would take more than the step names; "+
			"remove key, keys and top, or put ${id} into the request", route.Name())
	case p.all && route.Keys() > maxPurged:
		return nil, problem.At("type", "the purge request of %s takes one key, and there are %s; give top: %d or less, or a request that purges all",
			route.Name(), units.Count(route.Keys()), maxPurged)
	case p.all:
		count = route.Keys()
	}
	p.pick(s, count, system.KeyID)
	if !slices.ContainsFunc(p.fill(p.watchedIDs()[:1]), isHit) {
		p.caveat = fmt.Sprintf("chaos step %q is confirmed by a hit before it and a miss after, and preflight saw no hit on the route %s; "+
			"give the route a hit, as in hit: varnish, and check that it is cached", s.Name, route.Name())
	}
	return p, nil
}

// purge has an HTTP cache drop its copies of some keys, or of all.
//
// It is confirmed on a few watched keys, each a hit just before. The load refills a popular key
// within a millisecond, so a read afterwards is often a hit again. A copy therefore counts as
// purged if cachedrill's read misses, if its Age or the cache's id shows a new copy, or if one of the load's reads missed.
type purge struct {
	route control.PageRoute
	all   bool
	// oneRequest is set if nothing is sent for each key.
	oneRequest bool
	// patient is set if the user expects the purge to take a while.
	patient bool
	watched []*watchedCopy
	// others are the purged keys that are not watched.
	others []string
	caveat string
	// phase says what a miss of the load's means.
	phase atomic.Int32
}

const (
	beforeArming = iota
	beforePurge
	afterPurge
)

// watchedCopy is what is known of one key's copy.
type watchedCopy struct {
	id     string
	before atomic.Pointer[control.Page]
	// missedBefore is set if the load's reads miss anyway, as on another server, so that their misses show nothing.
	missedBefore atomic.Bool
	// missedAfter is when the load sent its first read that missed after the purge.
	missedAfter atomic.Pointer[time.Duration]
	// replaced is set once a read has shown that the copy is gone.
	replaced atomic.Bool
}

// pick takes the step's keys, or else the count most popular, and spreads the watched ones over them.
func (p *purge) pick(s Step, count int64, idOf func(rank int64) string) {
	ids := slices.Clone(s.Keys)
	if s.Key != "" {
		ids = []string{s.Key}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for rank := range count {
		ids = append(ids, idOf(rank+1))
	}
	every := (len(ids) + maxWatched - 1) / maxWatched
	for i, id := range ids {
		if i%every == 0 {
			p.watched = append(p.watched, &watchedCopy{id: id})
		} else {
			p.others = append(p.others, id)
		}
	}
}

func (p *purge) watchedIDs() (ids []string) {
	for _, c := range p.watched {
		ids = append(ids, c.id)
	}
	return ids
}

func (p *purge) parts() []string         { return []string{"the cache of the route " + p.route.Name()} }
func (p *purge) leadTime() time.Duration { return defaultLeadTime }
func (p *purge) warning() string         { return p.caveat }

// probeEvery is long, since each probe adds reads to the load.
func (p *purge) probeEvery() time.Duration { return 250 * time.Millisecond }

// confirmTime leaves time for an origin that the purge has just swamped.
func (p *purge) confirmTime() time.Duration { return instantConfirm }

func (p *purge) asked() string {
	switch count := len(p.watched) + len(p.others); {
	case p.all:
		return "all keys purged from " + p.route.Name()
	case count == 1:
		return fmt.Sprintf("%q purged from %s", p.watched[0].id, p.route.Name())
	default:
		return units.Count(count) + " keys purged from " + p.route.Name()
	}
}

func (p *purge) variables() []string {
	if p.all || len(p.watched) > 1 {
		return nil
	}
	return []string{"CACHEDRILL_ID=" + p.watched[0].id}
}

func isHit(page control.Page) bool { return page.Err == nil && page.Hit }

// fill reads the keys until all are hits, or a few times: a cache may store a page only on its second use.
func (p *purge) fill(ids []string) (pages []control.Page) {
	for range 3 {
		pages = p.route.Read(ids)
		if !slices.ContainsFunc(pages, func(page control.Page) bool { return !isHit(page) }) {
			break
		}
	}
	return pages
}

var errNoCopy = errors.New("no read before the purge was a hit, so nothing could show it; give the route a hit, as in hit: varnish, and check that it is cached")

func (p *purge) arm() (undoAction, error) {
	err := p.noteCopies()
	p.phase.Store(beforePurge)
	return nil, err
}

func (p *purge) noteCopies() error {
	pages := p.fill(p.watchedIDs())
	for i, c := range p.watched {
		c.before.Store(&pages[i])
	}
	switch {
	case slices.ContainsFunc(pages, isHit):
		return nil
	case pages[0].Err != nil:
		return fmt.Errorf("cannot read %q: %w", p.watched[0].id, pages[0].Err)
	default:
		return errNoCopy
	}
}

// lastLook leaves a copy next to no time to expire by itself before the purge.
func (p *purge) lastLook() error {
	err := p.noteCopies()
	p.phase.Store(afterPurge)
	return err
}

// inject purges the watched keys last, so that they are read right after.
func (p *purge) inject() error {
	if err := p.route.Purge(p.others); err != nil {
		return err
	}
	if err := p.lastLook(); err != nil {
		return err
	}
	if p.oneRequest {
		return p.route.Purge(p.watchedIDs()[:1])
	}
	return p.route.Purge(p.watchedIDs())
}

// noteMiss is told of each miss of the load's, on the task that sent the read.
func (p *purge) noteMiss(route string, id []byte, took time.Duration) {
	phase := p.phase.Load()
	if phase == beforeArming || route != p.route.Name() {
		return
	}
	for _, c := range p.watched {
		switch {
		case c.id != string(id):
		case phase == beforePurge:
			c.missedBefore.Store(true)
		default:
			c.missedAfter.CompareAndSwap(nil, new(p.route.Clock().Now()-took))
		}
	}
}

// copyFate is what became of a watched copy.
type copyFate int

const (
	// copyUnwatched was not cached before the purge, or was due to expire anyway.
	copyUnwatched copyFate = iota
	copyReplaced
	copyKept
	// copyUnclear is a hit, with nothing to tell the old copy from a new one.
	copyUnclear
	copyUnread
)

func (c *watchedCopy) fate(now control.Page) copyFate {
	before, missed := *c.before.Load(), c.missedAfter.Load()
	// Age is rounded down, so the old copy's would now be at least this, and a new copy's at most that.
	oldAge, newAge := (before.Age + now.Sent - before.Ended).Truncate(time.Second), now.Ended-before.Sent+time.Second
	hasIDs := before.FilledBy != "" && now.FilledBy != ""
	switch {
	case !isHit(before):
		return copyUnwatched
	case c.replaced.Load():
		return copyReplaced
	case before.Lifetime > 0 && before.Age+now.Sent-before.Sent >= before.Lifetime:
		return copyUnwatched
	case isHit(now) && (hasIDs && now.FilledBy == before.FilledBy || now.HasAge && now.Age > newAge):
		return copyKept
	case now.Err == nil && (!now.Hit || hasIDs || before.HasAge && now.HasAge && now.Age < oldAge),
		missed != nil && *missed <= now.Ended && !c.missedBefore.Load():
		c.replaced.Store(true)
		return copyReplaced
	case now.Err != nil:
		return copyUnread
	default:
		return copyUnclear
	}
}

var (
	errCopyKept    = errors.New("still served from the copy of before the purge")
	errCopyUnclear = errors.New("neither a miss nor its Age showed a new copy")
)

// confirm waits a moment if need be: the load's read that fetched a new copy may end after the read that was served it.
func (p *purge) confirm() (string, error) {
	const patience, pause = 500 * time.Millisecond, 10 * time.Millisecond
	pages := p.route.Read(p.watchedIDs())
	measured, err := p.judge(pages)
	for waited := time.Duration(0); waited < patience && errors.Is(err, errCopyUnclear); waited += pause {
		p.route.Clock().Sleep(pause)
		measured, err = p.judge(pages)
	}
	// Waiting for a copy of unknown lifetime would let its expiry pass for the purge.
	mayExpire := slices.ContainsFunc(p.watched, func(c *watchedCopy) bool { return isHit(*c.before.Load()) && c.before.Load().Lifetime == 0 })
	if mayExpire && !p.patient && (errors.Is(err, errCopyUnclear) || errors.Is(err, errCopyKept)) {
		err = permanentError{fmt.Errorf("%w; if the purge takes time to spread, add confirm", err)}
	}
	return measured, err
}

func (p *purge) judge(pages []control.Page) (string, error) {
	var fates [copyUnread + 1][]int
	for i, c := range p.watched {
		fate := c.fate(pages[i])
		fates[fate] = append(fates[fate], i)
	}
	replaced, kept, unclear, unread := fates[copyReplaced], fates[copyKept], fates[copyUnclear], fates[copyUnread]
	measured := fmt.Sprintf("%d of %d watched copies gone", len(replaced), len(p.watched)-len(fates[copyUnwatched]))
	switch {
	case len(kept) > 0:
		return measured, fmt.Errorf("%q is %w", p.watched[kept[0]].id, errCopyKept)
	case len(replaced) > len(unclear)+len(unread):
		return measured, nil
	case len(unread) > 0:
		return measured, fmt.Errorf("cannot read %q: %w", p.watched[unread[0]].id, pages[unread[0]].Err)
	case len(unclear) > 0:
		return measured, fmt.Errorf("%q is still a hit, and %w", p.watched[unclear[0]].id, errCopyUnclear)
	default:
		return "nothing cached", permanentError{errors.New("the copies were due to expire anyway")}
	}
}

// FollowMisses returns what takes the read route, the key and the service time of each miss of the load's, or nil if no step asks for them.
func (p *Plan) FollowMisses() func(route string, id []byte, took time.Duration) {
	var purges []*purge
	for _, s := range p.steps {
		if f, isPurge := s.fault.(*purge); isPurge {
			purges = append(purges, f)
		}
	}
	if len(purges) == 0 {
		return nil
	}
	return func(route string, id []byte, took time.Duration) {
		for _, f := range purges {
			f.noteMiss(route, id, took)
		}
	}
}
