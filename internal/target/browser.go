package target

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
	"github.com/cachedrill/cachedrill/results"
)

const mostBrowsers = 1_000_000

// Browser puts private caches in front of a read route.
type Browser struct {
	Count        int  `yaml:"count" required:"true" doc:"How many browsers there are, for each persona. Each read goes through one of them at random."`
	StaleIfError bool `yaml:"stale_if_error" doc:"Honour stale-if-error, which the common browsers do not. Default false."`
}

// Via says what a read has to do with its route's browsers, if there are any.
type Via uint8

const (
	// PastBrowsers neither uses nor leaves a copy.
	PastBrowsers Via = iota
	// AnyBrowser is a visitor's read.
	AnyBrowser
	// WatchedBrowser is a visitor's read of a key that the run writes. Its copies are the last to be evicted.
	WatchedBrowser
	// OldestCopy sends nothing. Its reply is the oldest copy that a WatchedBrowser could still
	// get of the key, and has no value if there is none.
	OldestCopy
	// ReturningBrowser revalidates the oldest expired copy that a WatchedBrowser holds of the key.
	// If none has a validator it sends nothing, and the reply has neither status nor problem.
	ReturningBrowser
)

// browsers is all the private caches of one route.
type browsers struct {
	Browser
	target *HTTP
	route  *route

	mu     sync.Mutex
	random *rand.Rand
	copies copies
	// revalidating counts the requests in the background.
	revalidating int
	warnOfLoss   func()
}

func (h *HTTP) newBrowsers(key string, config Browser, r *route) (*browsers, error) {
	var problems problem.List
	if config.Count < 1 || config.Count > mostBrowsers {
		problems.Addf("count", "%d is out of range; write a number from 1 to %s", config.Count, units.Count(mostBrowsers))
	}
	if r.method != http.MethodGet {
		problems.Addf("", "a browser keeps only replies to GET, and this route sends %s; remove this block", r.method)
	}
	if h.inputs.Part != nil {
		config.Count = max(h.inputs.Part(config.Count), 1)
	}
	b := &browsers{Browser: config, target: h, route: r, random: rand.New(rand.NewPCG(0, 0)), copies: newCopies(browserBytes)}
	b.warnOfLoss = sync.OnceFunc(func() {
		if h.inputs.Warn != nil {
			h.inputs.Warn("the browsers of target." + key + " are out of room and drop copies early; lower browser.count, or read fewer keys")
		}
	})
	return b, problems.Err()
}

// visit is one read through one browser.
type visit struct {
	request *Request
	place   place
	// head is the request's header lines.
	head  string
	began time.Duration
}

func (b *browsers) do(request *Request, reply *Reply) {
	now := b.target.inputs.Clock.Now()
	if request.Via == OldestCopy {
		b.showOldest(string(request.ID), now, reply)
		return
	}
	if request.Via == ReturningBrowser {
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
		if b.StaleIfError && failed(reply) && held.policy.UsableOnError(b.target.inputs.Clock.Now()-held.asked) {
			held.serve(reply)
		}
	}
}

func (b *browsers) begin(request *Request, now time.Duration) visit {
	var token []byte
	if b.route.usesToken {
		token = b.target.token.current.Load().text
	}
	var out rendered
	b.route.render(&out, request, token)
	line, head, _ := bytes.Cut(out.request[:len(out.request)-len(out.body)], []byte("\r\n"))
	v := visit{request: request, head: string(head), began: now}
	v.place = place{persona: request.Persona, url: sentHeader(v.head, "Host") + " " + string(line)}
	b.mu.Lock()
	defer b.mu.Unlock()
	v.place.browser = b.random.IntN(b.Count)
	return v
}

// find returns the copy that could answer the visit, fresh or not.
func (b *browsers) find(v visit) *browserCopy {
	b.mu.Lock()
	held := b.copies.use(v.place)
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
func (b *browsers) fetch(v visit, held *browserCopy, reply *Reply) {
	request := *v.request
	if held != nil {
		request.condition = held.condition()
	}
	raw := Raw{headersOnly: true}
	b.target.do(&request, reply, &raw)
	// Without a test of the route's own, the browser is the only cache that is known of.
	reply.HitField = reply.HitField || b.route.reader.hit == nil && reply.Fate == results.Answered
	if reply.Fate != results.Answered && reply.Fate != results.Unexpected {
		return
	}
	next := &browserCopy{place: v.place, asked: v.began, header: http.Header{}}
	confirmed := raw.Status == http.StatusNotModified && request.condition != ""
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
	if request.Via == WatchedBrowser {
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

func failed(reply *Reply) bool {
	return reply.Fate == results.Failed || reply.Fate == results.TimedOut || httpcache.IsError(reply.Status)
}

// revalidateLater has one request out for a copy at most, and no more in all than max_in_flight.
func (b *browsers) revalidateLater(v visit, held *browserCopy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held.revalidating || b.revalidating >= b.target.config.MaxInFlight {
		return
	}
	held.revalidating = true
	b.revalidating++
	v = v.detached()
	b.target.inputs.Clock.Go(func() {
		b.fetch(v, held, &Reply{})
		b.mu.Lock()
		defer b.mu.Unlock()
		held.revalidating = false
		b.revalidating--
	})
}

func (b *browsers) showOldest(id string, now time.Duration, reply *Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if oldest := b.copies.oldest(id, func(c *browserCopy) bool { return c.usable(now) }); oldest != nil {
		oldest.serve(reply)
	} else {
		reply.Reset()
	}
}

func (b *browsers) revalidateOldest(id string, now time.Duration, reply *Reply) {
	b.mu.Lock()
	held := b.copies.oldest(id, func(c *browserCopy) bool { return c.visit != nil && !c.usable(now) })
	b.mu.Unlock()
	if held == nil {
		reply.Reset()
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
