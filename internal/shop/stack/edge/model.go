// Package edge is a shared HTTP cache in front of the shop's pages: a model that
// runs on either clock, and the configuration that makes nginx behave like it.
package edge

import (
	"container/list"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

const (
	// PurgeHeader on a request makes the edge replace its copy with the origin's.
	// That is as near to a purge as nginx comes without a paid or third-party module.
	PurgeHeader = "X-Purge"
	// DoNotKeepHeader keeps the edge from storing a reply on which the origin sets it to 0. Visitors do not see it.
	DoNotKeepHeader = "X-Accel-Expires"
	// statusHeader says how the edge came by a reply, in nginx's words.
	statusHeader = "X-Cache-Status"
	// maxCollapseWait is how long a collapsed request waits for another's fetch before it makes its own.
	maxCollapseWait = 3 * time.Second
)

// keptErrors are the statuses that error_ttl applies to. Every failure of the origin becomes a 502.
var keptErrors = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusBadGateway}

func policyOf(cacheControl string) httpcache.Policy {
	return httpcache.PolicyOf(httpcache.Shared, http.StatusOK, http.Header{"Cache-Control": {cacheControl}}, time.Time{})
}

// effectiveCacheControl is the Cache-Control that the edge acts on where the origin sent the given one.
// Visitors still get the origin's.
func effectiveCacheControl(config *shop.EdgeConfig, sent string) string {
	asked := policyOf(sent)
	if !asked.Explicit && asked.Storable {
		return "" // the origin sets no lifetime, so the lifetime goes by the status
	}
	if !asked.Storable {
		asked = httpcache.Policy{}
	}
	p := asked
	p.Lifetime = max(p.Lifetime, config.MinTTL)
	if !config.Revalidate {
		p.StaleWhileRevalidate = 0
	}
	if !config.StaleIfError {
		p.StaleIfError = 0
	}
	switch {
	case p.Lifetime == 0:
		return "no-store" // nginx keeps nothing that is never fresh, whatever its stale windows
	case p.Lifetime == asked.Lifetime && p.StaleWhileRevalidate == asked.StaleWhileRevalidate && p.StaleIfError == asked.StaleIfError:
		return sent
	}
	return fmt.Sprintf("s-maxage=%d, stale-while-revalidate=%d, stale-if-error=%d",
		p.Lifetime/time.Second, p.StaleWhileRevalidate/time.Second, max(p.StaleIfError, p.StaleWhileRevalidate)/time.Second)
}

// policyFor says how long the edge keeps a reply.
func policyFor(config *shop.EdgeConfig, status int, cacheControl string) httpcache.Policy {
	if directives := effectiveCacheControl(config, cacheControl); directives != "" {
		return policyOf(directives)
	}
	var lifetime time.Duration
	if status == http.StatusOK {
		lifetime = config.MinTTL
	} else if slices.Contains(keptErrors, status) {
		lifetime = config.ErrorTTL
	}
	return httpcache.Policy{Storable: lifetime > 0, Lifetime: lifetime}
}

// Model is one edge, with no distance to its visitors or to the origin.
type Model struct {
	config shop.EdgeConfig
	clock  clock.Clock
	origin fasthttp.RequestHandler

	mu     sync.Mutex
	copies *store
	// fetching has an event for each key that one request is fetching for all.
	fetching map[key]clock.Event
}

// NewModel returns an empty edge. The configuration must have passed the shop's Validate.
func NewModel(c clock.Clock, config shop.EdgeConfig, origin fasthttp.RequestHandler) *Model {
	return &Model{config: config, clock: c, origin: origin, copies: newStore(config.MaxEntries), fetching: map[key]clock.Event{}}
}

// Serve answers a visitor.
func (m *Model) Serve(ctx *fasthttp.RequestCtx) {
	if !ctx.IsGet() && !ctx.IsHead() {
		ctx.SetStatusCode(fasthttp.StatusMethodNotAllowed)
		return
	}
	r, how := m.answer(&ctx.Request)
	ctx.SetStatusCode(r.status)
	ctx.SetContentType(r.contentType)
	if r.cacheControl != "" {
		ctx.Response.Header.Set("Cache-Control", r.cacheControl)
	}
	ctx.Response.Header.Set(statusHeader, how)
	ctx.SetBody(r.body)
}

func (m *Model) answer(request *fasthttp.Request) (*reply, string) {
	k := keyOf(&m.config.Key, request)
	if m.config.Purge && len(request.Header.Peek(PurgeHeader)) > 0 {
		return m.keep(m.fetch(k, forward(request))), "BYPASS"
	}
	// A request waits only once: if the other's reply could not be shared, nor will the next be.
	for collapse := m.config.Collapse; ; collapse = false {
		m.mu.Lock()
		held, underWay := m.copies.get(k), m.fetching[k]
		done := func() {}
		switch now := m.clock.Now(); {
		case held != nil && held.policy.Fresh(now-held.received):
			m.mu.Unlock()
			return held, "HIT"
		case held != nil && held.policy.UsableWhileRevalidating(now-held.received):
			if underWay != nil {
				m.mu.Unlock()
				return held, "UPDATING"
			}
			done, forwarded := m.lead(k), forward(request)
			m.mu.Unlock()
			m.clock.Go(func() {
				defer done()
				m.renew(k, forwarded, held)
			})
			return held, "STALE"
		case collapse && underWay != nil:
			m.mu.Unlock()
			underWay.Wait(maxCollapseWait)
			continue
		case collapse:
			done = m.lead(k)
		}
		m.mu.Unlock()
		fetched, how := m.renew(k, forward(request), held)
		done()
		return fetched, how
	}
}

// lead announces a fetch, and returns the function that announces its end. It needs the lock.
func (m *Model) lead(k key) (done func()) {
	ended := m.clock.NewEvent()
	m.fetching[k] = ended
	return func() {
		m.mu.Lock()
		delete(m.fetching, k)
		m.mu.Unlock()
		ended.Fire()
	}
}

// renew fetches a reply in place of the expired one, which may be nil.
func (m *Model) renew(k key, forwarded *fasthttp.RequestCtx, expired *reply) (*reply, string) {
	fetched := m.fetch(k, forwarded)
	if expired == nil {
		return m.keep(fetched), "MISS"
	}
	age := m.clock.Now() - expired.received
	if httpcache.IsError(fetched.status) && (expired.policy.UsableOnError(age) || expired.policy.UsableWhileRevalidating(age)) {
		return expired, "STALE"
	}
	return m.keep(fetched), "EXPIRED"
}

// forward copies a request for the origin, which gets all of it, whether or not it is in the key.
func forward(request *fasthttp.Request) *fasthttp.RequestCtx {
	forwarded := new(fasthttp.RequestCtx)
	request.CopyTo(&forwarded.Request)
	forwarded.Request.Header.SetMethod(fasthttp.MethodGet)
	return forwarded
}

func (m *Model) fetch(k key, forwarded *fasthttp.RequestCtx) *reply {
	m.origin(forwarded)
	response := &forwarded.Response
	r := &reply{key: k, status: fasthttp.StatusBadGateway, received: m.clock.Now()}
	if !httpcache.IsError(response.StatusCode()) {
		r.status, r.body = response.StatusCode(), response.Body()
		r.contentType, r.cacheControl = string(response.Header.ContentType()), string(response.Header.Peek("Cache-Control"))
	}
	if len(response.Header.Peek(DoNotKeepHeader)) == 0 {
		r.policy = policyFor(&m.config, r.status, r.cacheControl)
	}
	return r
}

func (m *Model) keep(r *reply) *reply {
	if r.policy.Storable {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.copies.put(r)
	}
	return r
}

// key is a digest, so that a long URL or header takes no more room than a short one.
type key [sha256.Size]byte

func keyOf(config *shop.EdgeKey, request *fasthttp.Request) key {
	text := append(make([]byte, 0, 256), request.URI().PathOriginal()...)
	// No part can hold a line break, so none can pose as the next.
	add := func(part []byte) { text = append(append(text, '\n'), part...) }
	if config.Query {
		add(request.URI().QueryString())
	}
	for _, name := range config.Headers {
		add(request.Header.Peek(name))
	}
	for _, name := range config.Cookies {
		add(request.Header.Cookie(name))
	}
	return sha256.Sum256(text)
}

// reply is what the origin answered. It never changes.
type reply struct {
	key                       key
	status                    int
	contentType, cacheControl string
	body                      []byte
	policy                    httpcache.Policy
	received                  time.Duration
}

// store keeps the most recently used replies. Its owner locks it.
type store struct {
	capacity int
	byKey    map[key]*list.Element
	// byUse has the most recent first.
	byUse list.List
}

func newStore(capacity int) *store { return &store{capacity: capacity, byKey: map[key]*list.Element{}} }

func (s *store) get(k key) *reply {
	element := s.byKey[k]
	if element == nil {
		return nil
	}
	s.byUse.MoveToFront(element)
	r, _ := element.Value.(*reply)
	return r
}

func (s *store) put(r *reply) {
	s.remove(r.key)
	if s.byUse.Len() == s.capacity {
		oldest, _ := s.byUse.Back().Value.(*reply)
		s.remove(oldest.key)
	}
	s.byKey[r.key] = s.byUse.PushFront(r)
}

func (s *store) remove(k key) {
	if element := s.byKey[k]; element != nil {
		s.byUse.Remove(element)
		delete(s.byKey, k)
	}
}
