package httptarget

import (
	"bytes"
	"cmp"
	"container/list"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
	"github.com/cachedrill/cachedrill/results"
)

const maxBrowsers = 1_000_000

// browsers is all the private caches of one route.
type browsers struct {
	target.Browser
	client *Client
	route  *route

	mu     sync.Mutex
	random *rand.Rand
	copies copies
	// revalidating counts the requests in the background.
	revalidating int
	warnOfLoss   func()
}

func (h *Client) newBrowsers(key string, config target.Browser, r *route) (*browsers, error) {
	var problems problem.List
	if config.Count < 1 || config.Count > maxBrowsers {
		problems.Addf("count", "%d is out of range; write a number from 1 to %s", config.Count, units.Count(maxBrowsers))
	}
	if r.method != http.MethodGet {
		problems.Addf("", "a browser keeps only replies to GET, and this route sends %s; remove this block", r.method)
	}
	if h.inputs.Part != nil {
		config.Count = max(h.inputs.Part(config.Count), 1)
	}
	b := &browsers{Browser: config, client: h, route: r, random: rand.New(rand.NewPCG(0, 0)), copies: newCopies(browserBytes)}
	b.warnOfLoss = sync.OnceFunc(func() {
		if h.inputs.Warn != nil {
			h.inputs.Warn("the browsers of target." + key + " are out of room and drop copies early; lower browser.count, or read fewer keys")
		}
	})
	return b, problems.Err()
}

// visit is one read through one browser.
type visit struct {
	request *target.Request
	key     copyKey
	// head is the request's header lines.
	head  string
	began time.Duration
}

func (b *browsers) do(request *target.Request, reply *target.Reply) {
	reply.Reset()
	now := b.client.inputs.Clock.Now()
	if request.Via == target.OldestCopy {
		b.showOldest(string(request.ID), now, reply)
		return
	}
	if request.Via == target.ReturningBrowser {
		b.revalidateOldest(string(request.ID), now, reply)
		return
	}
	v := b.begin(request, now)
	held := b.find(v)
	switch {
	case held == nil:
		b.fetch(v, nil, reply)
	case held.policy.Fresh(now - held.asked):
		held.serve(reply)
	case held.policy.UsableWhileRevalidating(now - held.asked):
		held.serve(reply)
		b.revalidateLater(v, held)
	default:
		b.fetch(v, held, reply)
		if b.StaleIfError && failed(reply) && held.policy.UsableOnError(b.client.inputs.Clock.Now()-held.asked) {
			held.serve(reply)
		}
	}
}

func (b *browsers) begin(request *target.Request, now time.Duration) visit {
	var token []byte
	if b.route.usesToken {
		token = b.client.token.current.Load().text
	}
	var out rendered
	b.route.render(&out, request, token)
	line, head, _ := bytes.Cut(out.request[:len(out.request)-len(out.body)], []byte("\r\n"))
	v := visit{request: request, head: string(head), began: now}
	v.key = copyKey{persona: request.Persona, url: sentHeader(v.head, "Host") + " " + string(line)}
	b.mu.Lock()
	defer b.mu.Unlock()
	v.key.browser = b.random.IntN(b.Count)
	return v
}

// find returns the copy that could answer the visit, fresh or not.
func (b *browsers) find(v visit) *browserCopy {
	b.mu.Lock()
	held := b.copies.use(v.key)
	b.mu.Unlock()
	if held == nil || held.variant != v.variant(held.policy) {
		return nil
	}
	return held
}

// variant is what the request sent in the headers that a reply varies by.
func (v visit) variant(policy httpcache.Policy) string {
	var sent strings.Builder
	for _, name := range policy.Vary {
		sent.WriteString(sentHeader(v.head, name) + "\n")
	}
	return sent.String()
}

func sentHeader(head, wanted string) string {
	for line := range strings.SplitSeq(head, "\r\n") {
		if name, value, _ := strings.Cut(line, ": "); strings.EqualFold(name, wanted) {
			return value
		}
	}
	return ""
}

// fetch asks the server, on a condition if a copy is held, and keeps what may be kept.
func (b *browsers) fetch(v visit, held *browserCopy, reply *target.Reply) {
	request := *v.request
	if held != nil {
		request.Condition = held.condition()
	}
	raw := capture{headersOnly: true}
	b.client.do(&request, reply, &raw)
	// Without a test of the route's own, the browser is the only cache that is known of.
	reply.HitField = reply.HitField || b.route.extractor.Hit == nil && reply.Fate == results.Answered
	if reply.Fate != results.Answered && reply.Fate != results.Unexpected {
		return
	}
	next := &browserCopy{copyKey: v.key, asked: v.began, header: http.Header{}}
	confirmed := raw.Status == http.StatusNotModified && request.Condition != ""
	if confirmed {
		hit, hitField := reply.Hit, reply.HitField
		held.serve(reply)
		reply.Hit, reply.HitField = hit && reply.Fate == results.Answered, hitField
		next.keepHeaders(held.header)
	}
	next.keepHeaders(raw.Header)
	next.policy = httpcache.PolicyOf(httpcache.Private, reply.Status, withAge(next.header, raw.Header), time.Now())
	if !next.policy.Storable && failed(reply) {
		return
	}
	next.born = next.asked - next.policy.Age
	if confirmed {
		next.born = held.born
	}
	next.variant, next.reply = v.variant(next.policy), *reply
	next.reply.Value = bytes.Clone(reply.Value)
	if request.Via == target.WatchedBrowser {
		next.watchedID = string(request.ID)
		if next.condition() != "" {
			next.visit = new(v.detached())
		}
	}
	b.mu.Lock()
	lost := b.copies.replace(next)
	b.mu.Unlock()
	if lost {
		b.warnOfLoss()
	}
}

// withAge adds the reply's own Age, which a copy does not keep because a 304 without one starts it again.
func withAge(kept, latest http.Header) http.Header {
	header := kept.Clone()
	header.Set("Age", latest.Get("Age"))
	return header
}

func failed(reply *target.Reply) bool {
	return reply.Fate == results.Failed || reply.Fate == results.TimedOut || httpcache.IsError(reply.Status)
}

// revalidateLater has one request out for a copy at most, and no more in all than max_in_flight.
func (b *browsers) revalidateLater(v visit, held *browserCopy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held.revalidating || b.revalidating >= b.client.config.MaxInFlight {
		return
	}
	held.revalidating = true
	b.revalidating++
	v = v.detached()
	b.client.inputs.Clock.Go(func() {
		b.fetch(v, held, &target.Reply{})
		b.mu.Lock()
		defer b.mu.Unlock()
		held.revalidating = false
		b.revalidating--
	})
}

func (b *browsers) showOldest(id string, now time.Duration, reply *target.Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if oldest := b.copies.oldest(id, func(c *browserCopy) bool { return c.usable(now) }); oldest != nil {
		oldest.serve(reply)
	}
}

func (b *browsers) revalidateOldest(id string, now time.Duration, reply *target.Reply) {
	b.mu.Lock()
	held := b.copies.oldest(id, func(c *browserCopy) bool { return c.visit != nil && !c.usable(now) })
	b.mu.Unlock()
	if held == nil {
		return
	}
	v := *held.visit
	v.began = now
	b.fetch(v, held, reply)
}

// detached is the visit with a request of its own, since the caller reuses theirs.
func (v visit) detached() visit {
	request := *v.request
	request.ID, request.Path, request.Query = bytes.Clone(request.ID), bytes.Clone(request.Path), bytes.Clone(request.Query)
	v.request = &request
	return v
}

const (
	// browserBytes is the memory that one route's browsers share.
	browserBytes = 128 << 20
	// copyOverhead is about what a copy takes beside its texts.
	copyOverhead = 900
)

// copyKey says whose copy it is, and of what. As in a real browser, each key has one variant at a time.
type copyKey struct {
	persona, browser int
	url              string
}

// browserCopy is a reply that a browser holds. It has what the route extracted, and not the body.
// Once stored, only revalidating changes.
type browserCopy struct {
	copyKey
	// watchedID is the key, if the run writes it.
	watchedID string
	variant   string
	reply     target.Reply
	header    http.Header
	policy    httpcache.Policy
	// asked is when the request for it was sent, from which RFC 9111 counts its age.
	asked time.Duration
	// born is when its body left the origin. A 304 does not move that, for it may be wrong.
	born time.Duration
	// visit fetched it. It is kept to revalidate a watched copy.
	visit        *visit
	revalidating bool
}

func (c *browserCopy) serve(reply *target.Reply) {
	own, resent, setup := reply.Value[:0], reply.Resent, reply.Setup
	*reply = c.reply
	reply.Value, reply.Resent, reply.Setup = own, resent, setup
	reply.Value = append(reply.Value, c.reply.Value...)
	if reply.Fate == results.Answered {
		reply.Hit, reply.HitField = true, true
	}
}

// keepHeaders takes over those that decide the copy's fate.
func (c *browserCopy) keepHeaders(from http.Header) {
	for _, name := range []string{"Cache-Control", "Date", "Etag", "Expires", "Last-Modified", "Pragma", "Vary"} {
		if values := from.Values(name); len(values) > 0 {
			c.header[name] = values
		}
	}
}

// condition has the header lines that ask whether the copy is still right, and is empty if it has no validator.
// Browsers send both, so a server that goes by the date alone must get the chance to be wrong.
func (c *browserCopy) condition() (lines string) {
	if tag := c.header.Get("Etag"); tag != "" {
		lines = "If-None-Match: " + tag + "\r\n"
	}
	if modified := c.header.Get("Last-Modified"); modified != "" {
		lines += "If-Modified-Since: " + modified + "\r\n"
	}
	return lines
}

// usable reports whether a browser would serve the copy without waiting for the server.
func (c *browserCopy) usable(now time.Duration) bool {
	return c.policy.UsableWhileRevalidating(now - c.asked)
}

func (c *browserCopy) worthKeeping() bool {
	return c.policy.UsableWhileRevalidating(0) || c.policy.UsableOnError(0) || c.policy.Storable && c.condition() != ""
}

func (c *browserCopy) size() int {
	size := copyOverhead + len(c.url) + len(c.watchedID) + len(c.variant) + len(c.reply.Value) + len(c.reply.OtherKey)
	if c.visit != nil {
		size += copyOverhead/3 + len(c.visit.head) + len(c.url)
	}
	for _, values := range c.header {
		for _, value := range values {
			size += len(value)
		}
	}
	return size
}

// copies holds as many as fit its memory. The least recently used go first, but those of
// written keys only after all others: an eviction must not shorten a stale window.
type copies struct {
	freeBytes int
	byKey     map[copyKey]*list.Element
	plain     *list.List
	watched   *list.List
	// byID has the watched copies.
	byID map[string]map[*browserCopy]struct{}
}

func newCopies(maxBytes int) copies {
	return copies{freeBytes: maxBytes, byKey: map[copyKey]*list.Element{}, plain: list.New(), watched: list.New(), byID: map[string]map[*browserCopy]struct{}{}}
}

func copyIn(e *list.Element) *browserCopy { return e.Value.(*browserCopy) }

func (s *copies) listOf(c *browserCopy) *list.List {
	if c.watchedID != "" {
		return s.watched
	}
	return s.plain
}

func (s *copies) use(at copyKey) *browserCopy {
	e := s.byKey[at]
	if e == nil {
		return nil
	}
	s.listOf(copyIn(e)).MoveToFront(e)
	return copyIn(e)
}

// replace stores next under its key, or only removes the old copy if next may not be kept. It reports
// whether memory was freed by dropping a copy that could still have answered.
func (s *copies) replace(next *browserCopy) (lost bool) {
	if e := s.byKey[next.copyKey]; e != nil {
		if copyIn(e).asked > next.asked {
			return false
		}
		s.remove(e)
	}
	if !next.worthKeeping() {
		return false
	}
	s.byKey[next.copyKey] = s.listOf(next).PushFront(next)
	if id := next.watchedID; id != "" {
		if s.byID[id] == nil {
			s.byID[id] = map[*browserCopy]struct{}{}
		}
		s.byID[id][next] = struct{}{}
	}
	for s.freeBytes -= next.size(); s.freeBytes < 0; {
		last := s.plain.Back()
		if last == nil {
			last = s.watched.Back()
		}
		lost = lost || copyIn(last).policy.UsableWhileRevalidating(next.asked-copyIn(last).asked)
		s.remove(last)
	}
	return lost
}

func (s *copies) remove(e *list.Element) {
	c := copyIn(e)
	s.listOf(c).Remove(e)
	s.freeBytes += c.size()
	delete(s.byKey, c.copyKey)
	delete(s.byID[c.watchedID], c)
}

// oldest returns, of a written key's copies that suit, the one that left the origin first.
func (s *copies) oldest(id string, suits func(*browserCopy) bool) *browserCopy {
	var oldest *browserCopy
	for c := range s.byID[id] {
		observes := c.reply.HasValue || c.reply.NotFound()
		if observes && suits(c) && (oldest == nil || c.olderThan(oldest)) {
			oldest = c
		}
	}
	return oldest
}

// olderThan breaks ties by what the copies hold, so that the map's order changes nothing.
func (c *browserCopy) olderThan(other *browserCopy) bool {
	if c.born != other.born {
		return c.born < other.born
	}
	return cmp.Or(bytes.Compare(c.reply.Value, other.reply.Value), cmp.Compare(c.persona, other.persona),
		cmp.Compare(c.browser, other.browser), cmp.Compare(c.url, other.url)) < 0
}
