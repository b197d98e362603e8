package preflight

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// pageClient is a target that speaks HTTP.
type pageClient interface {
	target.Target
	target.Inspector
	target.Previewer
	target.Varier
}

// pages lets a purge step reach the target's read routes.
type pages struct {
	clock   clock.Clock
	client  pageClient
	config  *target.Config
	catalog *workloads.Catalog
}

// pagesOf returns nil unless the target speaks HTTP.
func pagesOf(env *run.Environment, catalog *workloads.Catalog) control.Pages {
	client, speaksHTTP := env.Target.(pageClient)
	if !speaksHTTP {
		return nil
	}
	return pages{env.Clock, client, env.TargetConfig, catalog}
}

func (p pages) Route(name string) (control.PageRoute, error) {
	names := p.config.ReadNames()
	purgeable := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return p.config.Reads[name].Purge == nil })
	switch {
	case name == "" && len(purgeable) == 1:
		name = purgeable[0]
	case name == "" && len(names) == 1:
		name = names[0]
	case name == "":
		return nil, fmt.Errorf("the step does not say which read route's cache is purged; give one of %s", strings.Join(names, ", "))
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("there is no read route %q; %s", name, problem.Suggest(name, names))
	}
	return pageRoute{p, name, slices.Index(names, name)}, nil
}

type pageRoute struct {
	pages
	name  string
	index int
}

func (r pageRoute) Name() string       { return r.name }
func (r pageRoute) Clock() clock.Clock { return r.clock }
func (r pageRoute) Keys() int64        { return r.catalog.Len() }

func (r pageRoute) request(id string) *target.Request {
	rank, _ := r.catalog.Rank(id)
	return &target.Request{Route: r.index, ID: []byte(id), Rank: rank}
}

func (r pageRoute) purgeRequest(id string) *target.Request {
	request := r.request(id)
	request.AsPurge()
	return request
}

func (r pageRoute) PurgeReach() control.PurgeReach {
	if r.config.Reads[r.name].Purge == nil {
		return control.NoPurge
	}
	one, other := r.purgeRequest(r.catalog.ID(1)), r.purgeRequest(r.catalog.ID(1))
	other.ID = append(other.ID, '0')
	a, b := r.client.Preview(one), r.client.Preview(other)
	if len(r.client.Columns(one)) == 0 && a.Path == b.Path && a.Headers == b.Headers && slices.Equal(a.Body, b.Body) {
		return control.PurgesAll
	}
	return control.PurgesOneKey
}

// Purge stops at the first refusal, so that a wrong request is not sent thousands of times.
func (r pageRoute) Purge(ids []string) error {
	const atOnce = 16
	var next atomic.Int64
	var failure atomic.Pointer[error]
	senders := clock.NewGroup(r.clock)
	for range min(len(ids), atOnce) {
		senders.Go(func() {
			for i := int(next.Add(1) - 1); i < len(ids) && failure.Load() == nil; i = int(next.Add(1) - 1) {
				if err := r.purge(ids[i]); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	senders.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (r pageRoute) purge(id string) error {
	request := r.purgeRequest(id)
	for variant := range r.client.Variants(r.index) {
		var reply target.Reply
		request.Variant = variant
		r.client.Do(request, &reply)
		if reply.Fate != results.Answered {
			return fmt.Errorf("the purge request got %s; check target.reads.%s.purge, and that the cache allows it from this address", reply.Problem(), r.name)
		}
	}
	return nil
}

func (r pageRoute) Read(ids []string) []control.Page {
	read := make([]control.Page, len(ids))
	readers := clock.NewGroup(r.clock)
	for i, id := range ids {
		readers.Go(func() { read[i] = r.read(id, i+1) })
	}
	readers.Wait()
	return read
}

func (r pageRoute) read(id string, connection int) control.Page {
	var reply target.Reply
	request := r.request(id)
	request.Connection = connection
	page := control.Page{Sent: r.clock.Now()}
	raw := r.client.Inspect(request, &reply)
	page.Ended = r.clock.Now()
	if reply.Fate != results.Answered {
		page.Err = errors.New(reply.Problem())
		return page
	}
	page.Hit = reply.Hit || !reply.HitField && raw.CacheHeader() != ""
	policy := httpcache.PolicyOf(httpcache.Shared, raw.Status, raw.Header, time.Time{})
	page.Age, page.HasAge = policy.Age, raw.Header.Get("Age") != ""
	if policy.Explicit && policy.Storable {
		page.Lifetime = policy.Lifetime
	}
	// Each Varnish on the way adds a line, and the nearest comes last.
	if lines := raw.Header.Values("X-Varnish"); len(lines) > 0 {
		_, page.FilledBy, _ = strings.Cut(lines[len(lines)-1], " ")
	}
	return page
}
