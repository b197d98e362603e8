package shop

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// ErrNoPage is for a page that cannot be rendered in full. A degraded one would be cached by the edge.
var ErrNoPage = errors.New("the page cannot be rendered")

// PageConfig is the pages block.
type PageConfig struct {
	CacheControl      string        `yaml:"cache_control" doc:"A page's Cache-Control header. Default: public, max-age=30, s-maxage=5, stale-while-revalidate=10, stale-if-error=300."`
	ErrorCacheControl string        `yaml:"error_cache_control" doc:"The Cache-Control header of a page with a 4xx status. Default none."`
	LinkCacheControl  string        `yaml:"link_cache_control" doc:"The Cache-Control header of the link to a page's versioned URL. Default: public, max-age=1, s-maxage=1, stale-if-error=300."`
	RenderTime        time.Duration `yaml:"render_time" doc:"How long a page takes once its product is read. Default 0."`
	Personal          []string      `yaml:"personal" enum:"cart,currency,host,theme" doc:"What a page takes from the request: the cookie user, Accept-Language, X-Forwarded-Host, or X-Theme, which fails the page if it is unknown. Default none."`
}

// SetDefaults describes the reference shop's pages, which are the same for everyone.
func (c *PageConfig) SetDefaults() {
	*c = PageConfig{
		CacheControl:     "public, max-age=30, s-maxage=5, stale-while-revalidate=10, stale-if-error=300",
		LinkCacheControl: "public, max-age=1, s-maxage=1, stale-if-error=300",
	}
}

// CacheControls are all the values that the origin sends for that header.
func (c *PageConfig) CacheControls() []string {
	return []string{c.CacheControl, c.ErrorCacheControl, c.LinkCacheControl}
}

// Shows reports whether pages have the named personal part.
func (c *PageConfig) Shows(part string) bool {
	return slices.ContainsFunc(c.Personal, func(p string) bool { return strings.EqualFold(p, part) })
}

func (c *PageConfig) validate() error {
	const maxHeaderLength, slowest = 256, 3 * time.Second
	var problems problem.List
	for i, key := range []string{"cache_control", "error_cache_control", "link_cache_control"} {
		if value := c.CacheControls()[i]; len(value) > maxHeaderLength || !directiveList.MatchString(value) {
			problems.Addf(key, "%q is not a short list of directives; write them as in \"public, max-age=30\"", value)
		}
	}
	if c.RenderTime > slowest {
		problems.Addf("render_time", "%s is out of range; write a time up to %s", units.Duration(c.RenderTime), units.Duration(slowest))
	}
	return problems.Err()
}

// Origin is the part of the shop that stands behind the edge.
type Origin struct {
	shop    *Shop
	fetches atomic.Int64
	failing atomic.Bool
	purge   atomic.Pointer[func(id string)]
}

// Origin returns the shop's one Origin.
func (s *Shop) Origin() *Origin { return &s.origin }

// Settings says how pages are made and cached, and on which clock.
func (o *Origin) Settings() (PageConfig, EdgeConfig, clock.Clock) {
	return o.shop.config.Pages, o.shop.config.Edge, o.shop.clock
}

// Page reads a product for a page. A URL that names a version must never show an
// older one, since it is cached for long; atLeast is that version, or 0.
func (o *Origin) Page(id string, atLeast int64) (Answer, error) {
	o.fetches.Add(1)
	return o.render(id, atLeast)
}

func (o *Origin) render(id string, atLeast int64) (Answer, error) {
	if o.failing.Load() {
		return Answer{}, ErrNoPage
	}
	answer, err := o.shop.servePage(func(s *server) (Answer, error) {
		answer, err := s.read(Request{ID: id})
		wait := o.shop.config.Pages.RenderTime
		if err == nil && answer.Source != Degraded && wait > 0 {
			o.shop.clock.Sleep(wait)
		}
		return answer, err
	})
	switch {
	case err != nil:
	case answer.Source == Degraded:
		err = ErrNoPage
	case answer.Version < atLeast:
		answer.Source, answer.PriceCached = Miss, false
		answer.Product, err = o.shop.ReadPrimary(id)
	}
	return answer, err
}

// SetFailing makes every page fail, or work again.
func (o *Origin) SetFailing(failing bool) { o.failing.Store(failing) }

// TryPage renders the most popular product's page, without counting a fetch.
func (o *Origin) TryPage() error {
	_, err := o.render(o.shop.catalog.ID(1), 0)
	return err
}

// PurgeWith says how to make the edge drop its copy of a product's page.
func (o *Origin) PurgeWith(purge func(id string)) { o.purge.Store(&purge) }

// purgeAfterWrites wraps the whole write, so that the edge's next fetch finds the cache already invalidated.
func purgeAfterWrites(s *server) {
	write := s.write
	s.write = func(e edit) (Product, error) {
		product, err := write(e)
		if purge := s.shop.origin.purge.Load(); purge != nil && err == nil && product.Version > 0 {
			(*purge)(e.id)
		}
		return product, err
	}
}
