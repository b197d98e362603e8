package profile

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// The routes that a shop profile's workloads use unless they name others.
const (
	shopRead   = "product"
	shopWrite  = "price"
	shopCreate = "create"
)

// unstartedShop stands for the shop's address in a loaded profile. A run gets the real one from ShopKeys.
const unstartedShop = "http://127.0.0.1"

// completeShop fills in what the shop stands for.
func (l *loader) completeShop() error {
	var problems problem.List
	for _, key := range []string{"target", "cache", "database", "signals"} {
		if l.document.Has(key) {
			problems.Addf(key, "the reference shop brings its own; remove either this key or shop")
		}
	}
	problems.Add("shop", l.Shop.Validate())
	if l.Keys == nil && !l.replays() {
		l.Keys = &workloads.Keys{Count: 100_000, Format: "k${n}"}
	}
	problems.Add("", l.routeShop())
	return problems.Err()
}

// routeShop gives a shop profile the routes and signals that its workloads and bounds use.
func (l *loader) routeShop() error {
	if l.Shop == nil {
		return nil
	}
	for i := range l.Workloads {
		giveShopRoute(&l.Workloads[i])
	}
	l.Connections = l.ShopKeys(unstartedShop, "").Connections()
	if l.UsesRegion() {
		return problem.Under("shop", l.Shop.CheckRegion())
	}
	return nil
}

func giveShopRoute(w *workloads.Workload) {
	if w.Writes() {
		w.Write = cmp.Or(w.Write, usualShopWrite(*w))
	} else {
		w.Read = cmp.Or(w.Read, shopRead)
	}
}

func usualShopWrite(w workloads.Workload) string {
	if w.Absent {
		return shopCreate
	}
	return shopWrite
}

// checkStalls refuses a stall on a product that the shop does not stock: the race would never happen, and the run would pass.
func (l *loader) checkStalls() error {
	if l.Shop == nil || l.catalog == nil {
		return nil
	}
	var problems problem.List
	check := func(key, id string) {
		if id != "" {
			problems.Add(key, l.checkID(id))
		}
	}
	check("shop.slow_reader.key", l.Shop.SlowReader.Key)
	check("shop.slow_writer.key", l.Shop.SlowWriter.Key)
	return problems.Err()
}

// UsesEdge reports whether a shop profile reads through the edge.
func (p *Profile) UsesEdge() bool { return p.usesRead("edge", "edge-or-error", "browser") }

// UsesRegion reports whether a shop profile reads in the second region.
func (p *Profile) UsesRegion() bool { return p.usesRead("region") }

// usesRead reports whether a workload or an assertion names one of the read routes.
func (p *Profile) usesRead(names ...string) bool {
	inWorkload := func(w workloads.Workload) bool {
		return slices.Contains(names, w.Read) || slices.Contains(names, w.ReadBack)
	}
	inAssertion := func(a assertions.Assertion) bool { return slices.Contains(names, a.Read) }
	return slices.ContainsFunc(p.Workloads, inWorkload) || slices.ContainsFunc(p.Assertions, inAssertion)
}

// ShopKeys are the target and signals keys that reach the reference shop. A run against
// the shop goes through exactly these, as it would to any other system.
type ShopKeys struct {
	url string
	// These are in the order of printing.
	reads   []named[target.Read]
	writes  []named[target.Write]
	signals []named[signals.Config]
}

type named[T any] struct {
	name  string
	value T
}

// ShopKeys returns the keys for the shop at url. An empty edgeURL means the modelled edge. They have
// only what the profile needs, since preflight tries every route and a run samples every signal.
func (p *Profile) ShopKeys(url, edgeURL string) ShopKeys { return p.shopKeys(url, edgeURL, false) }

// AllShopKeys is ShopKeys with the pages and the edge, whether or not the profile reads them.
// A route that it does not read is left out of seen_by.
func (p *Profile) AllShopKeys(url, edgeURL string) ShopKeys { return p.shopKeys(url, edgeURL, true) }

func (p *Profile) shopKeys(url, edgeURL string, all bool) ShopKeys {
	k := ShopKeys{url: url}
	routes := shopReads(p.Shop, cmp.Or(edgeURL, url+shop.EdgePrefix))
	addRead := func(name string, needed bool) {
		if needed {
			k.reads = append(k.reads, named[target.Read]{name, routes[name]})
		}
	}
	edge, logins := p.UsesEdge(), p.usesRead("login", "wrong-password")
	pages := edge || p.usesRead("page") || p.HasAssertionOn("origin_fetches")
	addRead("page", all && !pages)
	addRead("edge", all && !edge)
	addRead("login", logins)
	addRead("wrong-password", logins)
	for _, name := range []string{"region", "listing", "browser", "edge-or-error"} {
		addRead(name, p.usesRead(name))
	}
	addRead("edge", edge)
	addRead("page", pages)
	addRead("preview", p.usesRead("preview"))
	for _, name := range []string{shopRead, "primary", "scan"} {
		addRead(name, true)
	}

	used := map[string]bool{shopRead: true, "edge": edge, "page": pages}
	seenBy := slices.DeleteFunc([]string{shopRead, "region", "listing", "browser", "edge", "page"}, func(name string) bool {
		return !used[name] && !p.usesRead(name)
	})
	k.writes, k.signals = shopWrites(p.Shop, seenBy), p.shopSignals(url+"/metrics", all || pages)
	return k
}

const shopAdminPath = "/admin/products/${id}"

// shopReads has every read route that the shop can serve.
func shopReads(config *shop.Config, edgeURL string) map[string]target.Read {
	price, version := &target.Field{JSON: "price"}, &target.Field{JSON: "version"}
	isTrue := func(field string) *target.Test {
		return &target.Test{Field: target.Field{JSON: field}, Equals: new("true")}
	}
	hit := &target.Hit{Test: target.Test{Field: target.Field{Header: "X-Cache"}, Equals: new("HIT")}}
	degraded, nginx := isTrue("degraded"), &target.Hit{Preset: "nginx"}
	versioned := func(path string) target.Call { return target.Call{Path: path, Version: version} }
	login := func(password string, expect ...int) target.Call {
		return target.Call{Method: http.MethodPost, Path: "/logins/${id}", Body: `{"password": "` + password + `"}`, Expect: expect}
	}
	product := versioned("/products/${id}")
	product.Headers = map[string]string{"X-Client": "${client}"}
	atEdge := target.Call{URL: edgeURL, Path: "/p/${id}", Version: version}
	var link *target.Field
	if config.Edge.VersionedURLs {
		atEdge.Path, link = "/p/${id}/link", &target.Field{JSON: "href"}
	}
	var priceHit *target.Test
	if len(config.Entries) > 1 {
		priceHit = &target.Test{Field: target.Field{Header: "X-Price-Cache"}, Equals: new("HIT")}
	}
	return map[string]target.Read{
		shopRead:  {Call: product, Value: price, Hit: hit, ValueHit: priceHit, Degraded: degraded},
		"primary": {Call: versioned(shopAdminPath), Value: price},
		"scan":    {Call: target.Call{Path: "/export/products/${id}"}, Hit: hit, Degraded: degraded},
		"preview": {Call: versioned("/preview/${id}?at_least=${version}"), Value: price, Hit: hit, ValueHit: priceHit, Degraded: degraded},
		"page":    {Call: versioned("/p/${id}"), Value: price, Hit: hit, ValueHit: priceHit},
		"edge":    {Call: atEdge, Follow: link, InFrontOf: "page", Value: price, Hit: nginx},
		"browser": {Call: atEdge, Follow: link, InFrontOf: "edge", Browser: &target.Browser{Count: 200}, Value: price, Hit: nginx},
		// This is for a client whose own request earns it an error page.
		"edge-or-error": {Call: target.Call{URL: edgeURL, Path: atEdge.Path, Expect: []int{200, 400}}, Follow: link, Hit: nginx},
		// These two show a product from another cache entry than its own.
		"listing": {Call: versioned("/listings/products/${id}"), InFrontOf: "database", Value: price, Hit: hit},
		"region":  {Call: versioned("/region/products/${id}"), InFrontOf: "database", Value: price, Hit: hit, ValueHit: priceHit, Degraded: degraded},
		// A locked account's answer counts as degraded, so that an assertion can demand it or forbid it.
		"login":          {Call: login(shop.Password, 200, 423), Hit: hit, Degraded: isTrue("locked")},
		"wrong-password": {Call: login("a guess", 401, 423)},
	}
}

func shopWrites(config *shop.Config, seenBy []string) []named[target.Write] {
	write := func(effect target.Effect, call target.Call) target.Write {
		call.Path = shopAdminPath
		w := target.Write{Call: call, Effect: effect, SeenBy: seenBy, RestoreFrom: "primary"}
		w.SetDefaults()
		return w
	}
	const body = `{"price": ${value}}`
	price := write("", target.Call{Method: http.MethodPut, Body: body, Version: &target.Field{JSON: "version"}})
	if unflushed := config.Unflushed(); unflushed != 0 {
		// A write-behind shop needs time for a flush that has just been missed, and for the next.
		price.Settle = 2*unflushed + time.Second
	}
	return []named[target.Write]{
		{shopWrite, price}, {shopCreate, write(target.Create, target.Call{Body: body})}, {"delete", write(target.Delete, target.Call{})},
	}
}

func (p *Profile) shopSignals(url string, pages bool) (all []named[signals.Config]) {
	config := p.Shop
	rare := func(counter string) signals.Config {
		return signals.Config{Counter: counter, Behaviour: signals.Behaviour{MayStandStill: true}}
	}
	// A defence can answer every read of an absent key without the cache or the database.
	usual := func(counter string) signals.Config { return signals.Config{Counter: counter} }
	if slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.AsksForAbsent() }) {
		usual = rare
	}
	add := func(name string, signal signals.Config) {
		signal.Scrape = []string{url}
		all = append(all, named[signals.Config]{name, signal})
	}
	if pages {
		add("origin_fetches", rare("shop_origin_fetches_total"))
	}
	if config.FollowsStream() {
		add("invalidator_lag", signals.Config{Gauge: "shop_invalidator_lag_seconds"})
	}
	pool := fmt.Sprintf("{pool=%q}", config.FillSource())
	add("db_demand", usual("shop_db_demand_total"+pool))
	add("db_qps", usual("shop_db_queries_total"+pool))
	add("db_timeouts", rare("shop_db_timeouts_total"+pool))
	add("cache_errors", rare("shop_cache_errors_total"))
	add("cache_calls", usual("shop_cache_operations_total"))
	add("cache_timeouts", rare("shop_cache_timeouts_total"))
	add("login_writes", rare("shop_login_writes_total"))
	add("cache_evictions", rare("shop_cache_evictions_total"))
	add("cache_refused_writes", rare("shop_cache_refused_writes_total"))
	add("shard_share", signals.Config{Counter: "shop_cache_node_operations_total", ShareBy: "node"})
	return all
}

// Connections returns the keys as a profile would have them.
func (k ShopKeys) Connections() Connections {
	config := &target.Config{URL: k.url, Reads: byName(k.reads), Writes: byName(k.writes)}
	config.SetDefaults()
	return Connections{Target: config, Signals: byName(k.signals)}
}

func byName[T any](list []named[T]) map[string]T {
	values := map[string]T{}
	for _, item := range list {
		values[item.name] = item.value
	}
	return values
}

// YAML returns the keys for people to copy. It prints only the fields that the shop's routes use.
func (k ShopKeys) YAML() string {
	var out strings.Builder
	fmt.Fprintf(&out, "target:\n  url: %s\n  reads:\n", k.url)
	for _, read := range k.reads {
		printRoute(&out, read.name, read.value, "")
	}
	out.WriteString("  writes:\n")
	var usual target.Write
	usual.SetDefaults()
	for _, write := range k.writes {
		w := write.value
		printRoute(&out, write.name, target.Read{Call: w.Call}, w.Effect)
		printKey(&out, "seen_by", "["+strings.Join(w.SeenBy, ", ")+"]")
		if w.Settle != usual.Settle {
			printKey(&out, "settle", w.Settle.String())
		}
		printKey(&out, "restore_from", w.RestoreFrom)
	}
	out.WriteString("signals:\n")
	for _, signal := range k.signals {
		s := signal.value
		series := "counter: " + s.Counter
		switch {
		case s.Gauge != "":
			series = "gauge: " + s.Gauge
		case s.ShareBy != "":
			series += ", share_by: " + s.ShareBy
		case strings.Contains(s.Counter, "{"):
			series = "counter: '" + s.Counter + "'"
		}
		if s.MayStandStill {
			series += ", may_stand_still: true"
		}
		fmt.Fprintf(&out, "  %s: {scrape: %q, %s}\n", signal.name, s.Scrape[0], series)
	}
	return out.String()
}

func printRoute(out *strings.Builder, name string, r target.Read, effect target.Effect) {
	field := func(key string, f *target.Field) {
		if f != nil {
			printKey(out, key, "{"+f.String()+"}")
		}
	}
	test := func(key string, t *target.Test) {
		if t != nil {
			printKey(out, key, "{"+t.String()+", equals: "+*t.Equals+"}")
		}
	}
	fmt.Fprintf(out, "    %s:\n", name)
	printKey(out, "url", r.URL)
	printKey(out, "method", r.Method)
	printKey(out, "effect", string(effect))
	printKey(out, "path", `"`+r.Path+`"`)
	field("follow", r.Follow)
	for header, value := range r.Headers { // no route has more than one
		printKey(out, "headers", fmt.Sprintf("{%s: %q}", header, value))
	}
	printKey(out, "in_front_of", r.InFrontOf)
	if r.Browser != nil {
		printKey(out, "browser", fmt.Sprintf("{count: %d}", r.Browser.Count))
	}
	if r.Body != "" {
		printKey(out, "body", "'"+r.Body+"'")
	}
	if r.Expect != nil {
		printKey(out, "expect", strings.ReplaceAll(fmt.Sprint(r.Expect), " ", ", "))
	}
	field("value", r.Value)
	field("version", r.Version)
	if r.Hit != nil && r.Hit.Preset != "" {
		printKey(out, "hit", r.Hit.Preset)
	} else if r.Hit != nil {
		test("hit", &r.Hit.Test)
	}
	test("value_hit", r.ValueHit)
	test("degraded", r.Degraded)
}

// printKey prints one of a route's keys, unless it has no value.
func printKey(out *strings.Builder, key, value string) {
	if value != "" {
		fmt.Fprintf(out, "      %s: %s\n", key, value)
	}
}
