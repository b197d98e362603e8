package services

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// row is one version of a key. committed is when the database took it.
type row struct {
	key, version int
	price        string
	committed    time.Duration
}

type entry struct {
	row
	expires time.Duration
}

// slot names an entry within a cache.
type slot struct {
	key  int
	gzip bool
}

type cache struct {
	Layer
	entries map[slot]entry
	// floor is the version below which a key's fills are refused, as its last invalidation left it.
	floor map[int]int
	// filled has the slots in the order of their fills, if the cache has a capacity.
	filled []slot
}

func newCache(layer Layer) *cache {
	return &cache{Layer: layer, entries: map[slot]entry{}, floor: map[int]int{}}
}

// Service runs a design in virtual time, where one task runs at a time.
type Service struct {
	Design
	// Truth is complete once the run has ended.
	Truth Truth

	counters counters
	// paused is set while the shared cache does not answer, and retries has the invalidations that wait for it.
	paused  bool
	retries []func()

	clock  clock.Clock
	random *rand.Rand
	bound  time.Duration

	rows         map[int][]row
	edge, shared *cache
	local        []*cache
	turn         int
	stuck        map[*fasthttp.RequestCtx]int
	lastWrite    map[string]time.Duration
	markers      map[string]bool
}

// Truth is what the service knows of the drill's writes, whatever was read.
type Truth struct {
	// Broken says how some visitor could have been given a wrong value after the bound had run out. It is empty if none could.
	Broken string
	// Served is the greatest age of an old value that was in fact served, from the commit of the next.
	Served time.Duration
	// ServedWrong is set if a reply had another key's row, or a price that nobody wrote.
	ServedWrong bool
	// Invalidated counts the writes whose invalidation was not lost.
	Invalidated int
	// Overloaded is set if the service's own counts may have broken a bound on load or errors, whoever sent the reads.
	Overloaded bool
	// From and To bound the load. Writes outside it try a route or restore a key.
	From, To time.Duration
}

// New starts a service. Its truth is about the given bound.
func New(d Design, c clock.Clock, random *rand.Rand, bound time.Duration) *Service {
	s := &Service{
		Design: d, clock: c, random: random, bound: bound, Truth: Truth{From: clock.Forever},
		rows: map[int][]row{}, edge: newCache(d.Edge), shared: newCache(d.Shared),
		stuck: map[*fasthttp.RequestCtx]int{}, lastWrite: map[string]time.Duration{}, markers: map[string]bool{},
	}
	for range d.Servers {
		s.local = append(s.local, newCache(d.Local))
	}
	if d.HotExpires > 0 {
		s.warm()
	}
	return s
}

// maxStall is the longest that a request stands still, as for garbage collection.
const maxStall = 30 * time.Millisecond

// wait takes about as long as asked.
func (s *Service) wait(about time.Duration) {
	s.clock.Sleep(time.Duration(float64(about) * math.Exp(s.Noise*s.random.NormFloat64())))
}

// roughly is within 5% of a lifetime or a delay.
func (s *Service) roughly(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.95 + s.random.Float64()/10))
}

// Handle answers one request. Each connection has a ctx of its own.
func (s *Service) Handle(ctx *fasthttp.RequestCtx) {
	s.wait(s.ServeTime)
	if s.random.Float64() < s.Stalls {
		s.clock.Sleep(between(s.random, time.Millisecond, maxStall))
	}
	route, id, _ := strings.Cut(strings.TrimPrefix(string(ctx.Path()), "/"), "/k")
	key, err := strconv.Atoi(id)
	client := string(ctx.UserAgent())
	switch {
	case err != nil || key < 1 || key > Keys:
		ctx.SetStatusCode(fasthttp.StatusNotFound)
	case s.Lacks > 0 && key%s.Lacks == 0:
		s.query(key)
		s.counters.note(s.clock.Now(), notFound)
		ctx.SetStatusCode(fasthttp.StatusNotFound)
	case ctx.IsPut():
		s.lastWrite[client] = s.clock.Now()
		ctx.SetBody(s.write(key, gjson.GetBytes(ctx.PostBody(), "price").Raw).json())
	case route == "stored":
		s.wait(s.QueryTime)
		ctx.SetBody(s.rowAt(key, s.clock.Now()).json())
	default:
		s.servePage(ctx, key, route == "page", client)
	}
}

func (r row) json() []byte {
	return fmt.Appendf(nil, `{"id":"k%d","price":%s,"version":%d}`, r.key, r.price, r.version)
}

func (s *Service) servePage(ctx *fasthttp.RequestCtx, key int, viaEdge bool, client string) {
	arrived := s.clock.Now()
	gzip := s.Gzip && bytes.Contains(ctx.Request.Header.Peek("Accept-Encoding"), []byte("gzip"))
	var answer row
	hit := false
	if wrote, has := s.lastWrite[client]; has && s.SparesWriter && arrived < wrote+time.Minute {
		s.wait(s.QueryTime)
		answer = s.rowAt(key, s.clock.Now())
	} else {
		path := []*cache{s.edge, s.local[s.server(ctx)], s.shared}
		if !viaEdge {
			path = path[1:]
		}
		answer, hit, _ = s.read(path, key, gzip)
	}
	s.counters.note(arrived, map[bool]event{true: page, false: originRead}[viaEdge])
	if viaEdge && !hit {
		s.counters.note(arrived, miss)
	}
	if s.Bug == GarblesValue && answer.version > 1 {
		answer.price, s.Truth.ServedWrong = "0", true
	}
	if rows := s.rows[key]; answer.key != key {
		s.Truth.ServedWrong = true
	} else if answer.version <= len(rows) {
		s.Truth.Served = max(s.Truth.Served, arrived-rows[answer.version-1].committed)
	}

	if s.HitHeader {
		ctx.Response.Header.Set("X-Cache", map[bool]string{true: "HIT", false: "MISS"}[hit])
	}
	body := answer.json()
	if s.Gzip {
		ctx.Response.Header.Set("Vary", "Accept-Encoding")
	}
	if gzip {
		ctx.Response.Header.Set("Content-Encoding", "gzip")
		body = fasthttp.AppendGzipBytesLevel(nil, body, fasthttp.CompressNoCompression)
	}
	ctx.SetBody(body)
}

func (s *Service) server(connection *fasthttp.RequestCtx) int {
	if n, has := s.stuck[connection]; has {
		return n
	}
	s.turn++
	n := s.turn % s.Servers
	if s.Balancer == Random || s.Balancer == StickyRandom {
		n = s.random.IntN(s.Servers)
	}
	if s.Balancer == StickyRoundRobin || s.Balancer == StickyRandom {
		s.stuck[connection] = n
	}
	return n
}

// read goes through the caches to the replica. hit is that of the first cache, and outdated says that none may keep the answer.
func (s *Service) read(path []*cache, key int, gzip bool) (answer row, hit, outdated bool) {
	if len(path) == 0 {
		return s.query(key)
	}
	c := path[0]
	if c.TTL == 0 {
		return s.read(path[1:], key, gzip)
	}
	if c == s.shared && s.paused {
		s.wait(cacheTimeout)
		return s.read(path[1:], key, gzip)
	}
	at := s.slotOf(c, key, gzip)
	if e, has := c.entries[at]; has && s.clock.Now() < e.expires {
		return e.row, true, false
	}
	s.wait(s.HopTime)
	answer, _, outdated = s.read(path[1:], key, gzip)
	guarded := s.Bug != KeepsOldFill && (s.Bug != EdgePurgedFirst || c != s.edge)
	if !outdated && (!guarded || answer.version >= c.floor[key]) {
		s.store(c, at, answer)
	}
	return answer, false, outdated
}

func (s *Service) slotOf(c *cache, key int, gzip bool) slot {
	if s.Bug == SharesEntry {
		key = (key + 1) / 2
	}
	return slot{key, gzip && c == s.edge}
}

func (s *Service) query(key int) (answer row, hit, outdated bool) {
	s.counters.note(s.clock.Now(), query)
	answer = s.rowAt(key, s.clock.Now()-s.Lag)
	if key == hotKey && s.HotQueryTime > 0 {
		s.wait(s.HotQueryTime)
	}
	s.wait(s.QueryTime)
	return answer, false, s.Bug == ServesReplica && answer.version <= len(s.rows[key])
}

// rowAt is the key's row as it was at a moment. Version 1 is the original, and rows holds the later ones.
func (s *Service) rowAt(key int, at time.Duration) row {
	found := row{key: key, version: 1, price: strconv.Itoa(4000 + key)}
	for _, r := range s.rows[key] {
		if r.committed <= at {
			found = r
		}
	}
	return found
}

func (s *Service) write(key int, price string) row {
	s.wait(s.QueryTime)
	written := row{key, len(s.rows[key]) + 2, price, s.clock.Now()}
	s.rows[key] = append(s.rows[key], written)
	lost := s.Bug == LosesSome && s.random.IntN(2) == 0 || s.Bug == LosesInPause && s.paused
	for _, c := range s.caches() {
		if c.Invalidated && !lost && (s.Bug != OneServerMisses || c != s.local[s.Servers-1]) {
			s.after(s.roughly(c.Delay), func() { s.invalidate(c, written) })
		}
	}
	if s.Truth.From <= written.committed && written.committed <= s.Truth.To {
		s.judge(written, lost)
	}
	if s.paused && s.PurgeWaits && s.Shared.Invalidated {
		s.wait(10 * cacheTimeout)
	}
	return written
}

func (s *Service) caches() []*cache { return append([]*cache{s.shared, s.edge}, s.local...) }

func (s *Service) after(delay time.Duration, do func()) {
	if delay == 0 {
		do()
		return
	}
	s.clock.Go(func() {
		s.clock.Sleep(delay)
		do()
	})
}

func (s *Service) invalidate(c *cache, written row) {
	if c == s.shared && s.paused {
		s.retries = append(s.retries, func() { s.invalidate(c, written) })
		return
	}
	c.floor[written.key] = max(c.floor[written.key], written.version)
	for at := range c.entries {
		kept := c == s.edge && (s.Bug == KeepsGzipCopy && at.gzip || s.Bug == KeepsPlainCopy && !at.gzip)
		if !kept && (s.PurgesAll || at == s.slotOf(c, written.key, at.gzip)) {
			delete(c.entries, at)
		}
	}
}

// judge notes whether a write breaks the bound. Some bugs do so for any visitor who read the key just before, whether
// or not one did, and whatever cleared the copy afterwards. The others take a race or bad luck, so the caches are searched.
func (s *Service) judge(written row, lost bool) {
	if !lost {
		s.Truth.Invalidated++
	}
	byDesign := []Bug{InvalidatesNothing, InvalidatesLate, OneServerMisses, KeepsGzipCopy, KeepsPlainCopy, EdgeNotPurged, ServesReplica, GarblesValue}
	switch {
	// While the shared cache is paused its copies reach nobody, and a late invalidation may come before they do again.
	case slices.Contains(byDesign, s.Bug) && (s.Bug != InvalidatesLate || !s.paused):
		s.Truth.Broken = "by design"
	case s.Bug == LosesSome && !s.paused:
		if lost {
			s.Truth.Broken = fmt.Sprintf("the invalidation of k%d was lost at %s", written.key, written.committed-s.Truth.From)
		}
	default:
		// No reader can be expected at the very moment that the bound runs out.
		s.after(s.bound+s.bound/10, func() { s.findOldCopy(written) })
	}
}

func (s *Service) findOldCopy(written row) {
	for s.paused {
		s.clock.Sleep(s.bound / 2)
	}
	for _, c := range s.caches() {
		for _, gzip := range []bool{false, true} {
			e, has := c.entries[s.slotOf(c, written.key, gzip)]
			// A copy behind a layer that has a fresh one reaches no visitor of the page.
			visible := c == s.edge || c.Layer == *s.outermost()
			if has && visible && s.clock.Now() < e.expires && (e.key != written.key || e.version < written.version) {
				s.Truth.Broken = fmt.Sprintf("a cache still had %s for k%d, written at %s", e.json(), written.key, written.committed-s.Truth.From)
			}
		}
	}
}
