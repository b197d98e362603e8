// Package stack starts the reference shop, on models or on real servers.
package stack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/edge"
	"github.com/cachedrill/cachedrill/internal/shop/stack/valkeycache"
	"github.com/cachedrill/cachedrill/internal/shop/stack/web"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/results"
)

// Kind says what the shop runs on.
type Kind string

const (
	// Embedded is in-process models of the cache and the database.
	Embedded Kind = "embedded"
	// Local is a Valkey cluster and a PostgreSQL pair, started on loopback.
	Local Kind = "local"
)

// Options describes the shop to start.
type Options struct {
	Shop    shop.Config
	Catalog shop.Catalog
	Seed    uint64
	// ReadRate gives a product's steady reads a second, for warm: steady.
	// If it is nil, every product starts in the cache.
	ReadRate func(rank int64) float64
	// Listen is the HTTP address. The default is a free loopback port.
	Listen string
	// Edge asks the local stack for nginx. Otherwise the edge is a model.
	Edge bool
	// Region starts the second region.
	Region bool
	// Progress, if set, is told of each slow step of the start-up.
	Progress func(string)
}

func (o *Options) validate() error {
	return errors.Join(problem.Under("shop", o.Shop.Validate()), problem.Under("keys", shop.CheckCatalog(o.Catalog)), problem.Under("keys", o.Shop.CheckIDs(o.Catalog)))
}

func (o *Options) say(step string) {
	if o.Progress != nil {
		o.Progress(step)
	}
}

// Stack is a running shop.
type Stack struct {
	URL    string
	System control.System
	// Layers is set only on the embedded stack. The local one's servers are probed like any others.
	Layers layers.Sources
	// Readings is the shop's account of its use of each resource.
	Readings func() results.Readings
	// EdgeURL takes the place of URL for pages that are to come through the edge.
	EdgeURL string
	// These are set only on the local stack.
	CacheURL, PrimaryDSN, ReplicaDSN string
	// CacheSize is what max_entries came to.
	CacheSize valkeycache.Size

	region localRegion

	mu      sync.Mutex
	closers []func() error
}

// Start returns once the shop is warm and serving. Cancelling ctx aborts the
// start-up and cleans up; it does not affect a stack that has started.
func Start(ctx context.Context, kind Kind, o Options) (*Stack, error) {
	if kind != Embedded && kind != Local {
		return nil, fmt.Errorf("there is no stack %q; %s", kind, problem.Suggest(kind, []Kind{Embedded, Local}))
	}
	if err := o.validate(); err != nil {
		return nil, err
	}
	if kind == Local {
		err := errors.Join(problem.Under("shop.cache", checkLocalCache(o.Shop.Cache)), checkLocalSize(o))
		if err != nil {
			return nil, err
		}
	}
	// Listening first refuses a busy port before any server is started.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(o.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("the shop cannot listen: %w; give a free address, such as 127.0.0.1:0", err)
	}
	s := &Stack{URL: "http://" + dialable(listener.Addr())}
	var running *shop.Shop
	if kind == Local {
		running, err = s.startLocal(ctx, o)
	} else {
		modelled := assemble(clock.NewReal(), o)
		running, s.System = modelled.Shop, modelled.System
		s.Layers = modelled.Layers
	}
	if running != nil {
		s.onClose(running.Close)
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, errors.Join(err, listener.Close(), s.Close())
	}
	handler, err := s.startEdge(ctx, kind, o, running.Origin(), web.Handler(running))
	if err != nil {
		return nil, errors.Join(err, listener.Close(), s.Close())
	}
	s.Readings = running.Readings
	s.onClose(web.Serve(handler, listener).Close)
	return s, nil
}

// dialable turns "every interface" into an address that a client can use.
func dialable(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprint("127.0.0.1:", tcp.Port)
	}
	return addr.String()
}

func (s *Stack) onClose(closer func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

// Close stops the shop and its servers, and removes their files. Closing again does nothing.
func (s *Stack) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.closers = nil
	return errors.Join(errs...)
}

func cacheKey(id string) (string, error) { return shop.CacheKey(id), nil }

// withModelEdge serves the shop's pages a second time, through a modelled edge, under shop.EdgePrefix.
func withModelEdge(origin *shop.Origin, handler fasthttp.RequestHandler) fasthttp.RequestHandler {
	_, config, c := origin.Settings()
	model := edge.NewModel(c, config, unkeptInPreflight(origin, handler))
	origin.PurgeWith(func(id string) {
		var ctx fasthttp.RequestCtx
		askToPurge(&ctx.Request, "", id)
		model.Serve(&ctx)
	})
	pages := []byte(shop.EdgePrefix + "/p/")
	return func(ctx *fasthttp.RequestCtx) {
		uri := ctx.Request.Header.RequestURI()
		if !bytes.HasPrefix(uri, pages) {
			handler(ctx)
			return
		}
		ctx.Request.SetRequestURI(string(uri[len(shop.EdgePrefix):]))
		model.Serve(ctx)
	}
}

func askToPurge(request *fasthttp.Request, edgeURL, id string) {
	request.SetRequestURI(edgeURL + web.PagePath(id))
	request.Header.Set(edge.PurgeHeader, "1")
}

// startEdge puts an edge in front of the shop's handler, and returns what the shop is to serve.
func (s *Stack) startEdge(ctx context.Context, kind Kind, o Options, origin *shop.Origin, handler fasthttp.RequestHandler) (fasthttp.RequestHandler, error) {
	s.System.ShopOrigin = origin
	if kind != Local || !o.Edge {
		s.EdgeURL = s.URL + shop.EdgePrefix
		return withModelEdge(origin, handler), nil
	}
	o.say("starting nginx")
	nginx, err := servers.StartNginx(ctx, func(port int) string {
		return edge.NginxBlock(o.Shop.Edge, o.Shop.Pages, strings.TrimPrefix(s.URL, "http://"), port)
	})
	if err != nil {
		return nil, err
	}
	s.onClose(nginx.Close)
	s.EdgeURL = nginx.URL()
	client := &fasthttp.Client{DisablePathNormalizing: true}
	origin.PurgeWith(func(id string) {
		const timeout = 4 * time.Second
		var request fasthttp.Request
		askToPurge(&request, nginx.URL(), id)
		request.SetConnectionClose()
		_ = client.DoTimeout(&request, nil, timeout) // The write stands, and a purge that failed shows as staleness.
	})
	return unkeptInPreflight(origin, handler), nil
}

// unkeptInPreflight keeps preflight's reads from warming the edge.
func unkeptInPreflight(origin *shop.Origin, handler fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		handler(ctx)
		if origin.InPreflight() && bytes.HasPrefix(ctx.Path(), []byte("/p/")) {
			ctx.Response.Header.Set(edge.DoNotKeepHeader, "0")
		}
	}
}
