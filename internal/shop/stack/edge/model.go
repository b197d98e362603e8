package edge

import (
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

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
			underWay.Wait(longestWait)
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
	r.policy = policyFor(&m.config, r.status, r.cacheControl)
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
