package stack

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/stack/web"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
)

// Modelled is a warm shop on the models, without HTTP. It needs no closing.
type Modelled struct {
	Shop   *shop.Shop
	System control.System
	Layers layers.Sources
}

// Model assembles the shop on any clock. It lets no time pass, so it may be
// called before a virtual clock runs.
func Model(c clock.Clock, o Options) (*Modelled, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	return assemble(c, o), nil
}

func assemble(c clock.Clock, o Options) *Modelled {
	cache := model.NewCache(c, o.Shop.Cache).Seeded(o.Seed).Stocking(o.Shop.PageEntries(), o.Catalog)
	database := model.NewDatabase(c, o.Shop.Database, o.Catalog)
	region, warmRegion := modelRegion(c, o, database)
	s := shop.New(o.Shop, shop.Backends{Clock: c, Cache: cache, Store: database, Catalog: o.Catalog, Region: region}, o.Seed)
	warmRegion(s)
	cache.Load(s.UnnamedPreloads(o.Catalog, o.ReadRate))
	modelled := &Modelled{Shop: s, Layers: modelledLayers(cache, database), System: control.System{Cache: cache, CacheKey: cacheKey, Processes: cache, Replica: database, ShopDatabase: database, ShopOrigin: s.Origin(), ShopRelease: s}}
	modelled.System.ShopSettings, modelled.System.ShopPreflight = s, s.SetPreflight
	if o.Shop.Cache.Replicas > 0 {
		modelled.System.ShopReplicas = cache
	}
	return modelled
}

// PriceQuery is the shop's database.value.
const PriceQuery = "SELECT price FROM products WHERE id = $1 AND NOT deleted"

func modelledLayers(cache *model.Cache, database *model.Database) layers.Sources {
	row := func(from shop.Role) layers.Source {
		return func(id string) (layers.Content, error) {
			product := database.Peek(from, id)
			return layers.Content{Found: product.Exists(), Texts: []string{strconv.FormatInt(product.Price, 10)}}, nil
		}
	}
	entry := func(id string) (layers.Content, error) {
		held, ttl, err := cache.Peek(shop.CacheKey(id))
		content := layers.Content{Found: held.Kind != shop.Empty, TTL: ttl}
		if held.Kind == shop.Copy && held.Exists() {
			content.Texts = []string{strconv.FormatInt(held.Price, 10)}
		}
		return content, err
	}
	return layers.Sources{Cache: entry, Primary: row(shop.Primary), Replica: row(shop.Replica)}
}

// direct is a target that calls the shop without a network. The plainest requests, which
// are most of any load, skip HTTP as well, and get the reply that the shop's routes would give.
type direct struct {
	shop    *shop.Shop
	clock   clock.Clock
	timeout time.Duration
	http    *httptarget.Client
	// These index the read routes, or are -1.
	product, primary, scan int
	// effects is indexed by write route, and is empty for one that has no shortcut.
	effects []target.Effect
	// personas is set if the profile has any: every reply must then be searched for what is theirs.
	personas bool
}

// Target reaches the shop through the routes of config, which must be the shop's own.
func (m *Modelled) Target(c clock.Clock, config *target.Config, inputs target.Inputs) (target.Target, error) {
	inputs.Clock = c
	client, err := httptarget.NewInProcess(config, inputs, withModelEdge(m.Shop.Origin(), web.Handler(m.Shop)))
	reads := config.ReadNames()
	d := &direct{
		shop: m.Shop, clock: c, timeout: config.Timeout, http: client, personas: len(inputs.Personas) > 0,
		product: slices.Index(reads, "product"), primary: slices.Index(reads, "primary"), scan: slices.Index(reads, "scan"),
	}
	for _, name := range config.WriteNames() {
		var effect target.Effect
		if write := config.Writes[name]; write.Path == "/admin/products/${id}" {
			effect = write.Does()
		}
		d.effects = append(d.effects, effect)
	}
	return d, err
}

// plain reports whether the request can skip HTTP.
func (d *direct) plain(request *target.Request) bool {
	if d.personas || len(request.Query) > 0 {
		return false
	}
	if request.Write {
		return d.effects[request.Route] != ""
	}
	return request.Route == d.product || request.Route == d.primary || request.Route == d.scan
}

// Metrics returns a function that gives the shop's /metrics page, for one task at a time. The
// signals that are sampled in one instant share a rendering.
func (m *Modelled) Metrics(c clock.Clock) func() (io.Reader, error) {
	render, rendered := web.MetricsPage(m.Shop), -clock.Forever
	var page []byte
	var err error
	return func() (io.Reader, error) {
		if now := c.Now(); now != rendered {
			rendered = now
			page, err = render()
		}
		return bytes.NewReader(page), err
	}
}

func (d *direct) Do(request *target.Request, reply *target.Reply) {
	clock.CatchUp(d.clock) // a closed loop's task may be ahead from its last request
	if !d.plain(request) {
		d.http.Do(request, reply)
		return
	}
	reply.Reset()
	began, id := d.clock.Now(), string(request.ID)
	var answer shop.Answer
	var err error
	switch {
	case request.Write:
		answer.Product, err = d.write(request, id)
	case request.Route == d.primary:
		answer.Product, err = d.shop.ReadPrimary(id)
	default:
		// The load's reads of keys that the run never writes are only counted, so their order does not matter.
		clock.AllowAhead(d.clock, request.Via == target.AnyBrowser)
		read := shop.Request{ID: id, Client: string(request.Client)}
		if request.Route == d.scan {
			answer, err = d.shop.Export(read)
		} else {
			answer, err = d.shop.Serve(read)
		}
		clock.AllowAhead(d.clock, false)
		reply.Hit, reply.HitField = answer.Source == shop.Hit, true
		reply.ValueHit = answer.PriceCached
		reply.Degraded = answer.Source == shop.Degraded
		reply.DegradedField = reply.Degraded || answer.Exists()
	}
	reply.Status = http.StatusOK
	switch {
	case d.clock.Now()-began > d.timeout:
		*reply = target.Reply{Fate: results.TimedOut, Cause: "timeout"}
	case err != nil && request.Deserves(web.StatusOf(err)):
		reply.Status = web.StatusOf(err)
	case err != nil:
		unexpected(reply, web.StatusOf(err))
	case reply.Degraded:
	case request.Write && answer.Deleted:
		reply.Status = http.StatusNoContent
	case answer.Exists():
		reply.Value, reply.HasValue = strconv.AppendInt(reply.Value, answer.Price, 10), true
		reply.Version = results.Version{Number: answer.Version, Known: true}
	case request.Absent:
		reply.Status = http.StatusNotFound
	default:
		unexpected(reply, http.StatusNotFound)
	}
}

func (d *direct) write(request *target.Request, id string) (shop.Product, error) {
	price, _ := strconv.ParseInt(string(request.Value), 10, 64) // the shop's routes write whole numbers
	switch d.effects[request.Route] {
	case target.Create:
		return d.shop.Create(id, price)
	case target.Delete:
		return d.shop.Delete(id)
	}
	return d.shop.SetPrice(id, price)
}

func unexpected(reply *target.Reply, status int) {
	reply.Reset()
	reply.Fate, reply.Status, reply.Cause = results.Unexpected, status, target.StatusCause(status)
}

func (d *direct) Close() { d.http.Close() }
