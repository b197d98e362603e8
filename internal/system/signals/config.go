package signals

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/results"
)

// Config is one entry of a profile's signals block.
type Config struct {
	Scrape     []string `yaml:"scrape" doc:"The URL of a Prometheus text endpoint, or a list of them to sum."`
	Prometheus string   `yaml:"prometheus" doc:"The URL of a Prometheus server, without /api/v1."`
	SQL        string   `yaml:"sql" doc:"A SELECT that gives one number, on the database block's server."`
	Info       string   `yaml:"info" doc:"A field of Valkey's INFO or memcached's stats, such as evicted_keys, or a part of one, such as db0.keys."`

	Counter string `yaml:"counter" doc:"A selector, such as db_requests_total{pool=\"replica\"}. Matching series are summed and judged per second."`
	Gauge   string `yaml:"gauge" doc:"A selector whose matching series are summed and judged as they are."`
	Query   string `yaml:"query" doc:"PromQL that gives one number. Prefer counter or gauge, which are not smoothed."`
	As      string `yaml:"as" enum:"counter,gauge" doc:"Whether the number from sql, info or query is judged per second or as it is. A query's default is gauge."`
	Of      string `yaml:"of" doc:"A second counter, written like the first. The signal is the first's increase over this one's."`
	Misses  string `yaml:"misses" doc:"A second counter, written like the first. The signal is the first's increase over that of both."`

	ShareBy string `yaml:"share_by" doc:"For a scraped counter, the label that tells shards apart. The signal is the busiest one's share of the increase."`

	On         string            `yaml:"on" enum:"primary,replica" doc:"Where sql runs. Default: the replica if there is one."`
	Node       string            `yaml:"node" doc:"For info: busiest, or one node's host:port. Default: all nodes, summed."`
	Resolution time.Duration     `yaml:"resolution" doc:"How old or how smoothed the number may be, where cachedrill cannot see that."`
	Headers    map[string]string `yaml:"headers" doc:"Headers for scrape or prometheus."`
	TLS        *tlsconfig.Config `yaml:"tls" doc:"Certificates for scrape or prometheus."`

	Behaviour `yaml:",inline"`
}

// Behaviour is what a profile states of a counter, where a true reading would look like a wrong one.
type Behaviour struct {
	MayStandStill bool `yaml:"may_stand_still" doc:"States that the counter is the right one even if it hardly moves, as with a count of errors. Without this, one that never moves passes no max."`
	CountsHits    bool `yaml:"counts_hits" doc:"For db_qps and db_demand: states that a hit sends queries too, as to look up a session. Without this, a query for each hit puts hit_ratio in doubt."`
}

// Describe returns the signal with these statements.
func (b Behaviour) Describe(signal results.Signal) results.Signal {
	signal.MayStandStill, signal.CountsHits = b.MayStandStill, b.CountsHits
	return signal
}

// sourceKeys has the keys that go with each source, beside resolution.
var sourceKeys = map[string][]string{
	"scrape":     {"counter", "gauge", "of", "misses", "share_by", "headers", "tls"},
	"prometheus": {"counter", "gauge", "query", "as", "of", "misses", "headers", "tls"},
	"sql":        {"as", "of", "misses", "on"},
	"info":       {"as", "of", "misses", "node"},
}

// given returns the keys, of those named, that have a value.
func (c Config) given(keys ...string) []string {
	set := map[string]bool{
		"scrape": len(c.Scrape) > 0, "prometheus": c.Prometheus != "", "sql": c.SQL != "", "info": c.Info != "",
		"counter": c.Counter != "", "gauge": c.Gauge != "", "query": c.Query != "", "as": c.As != "",
		"of": c.Of != "", "misses": c.Misses != "", "on": c.On != "", "node": c.Node != "",
		"headers": len(c.Headers) > 0, "tls": c.TLS != nil, "share_by": c.ShareBy != "",
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !set[key] })
}

// Validate checks the entry without any lookup or connection.
func (c Config) Validate(env Env) error {
	sources := c.given("scrape", "prometheus", "sql", "info")
	if len(sources) != 1 {
		return problem.At("", "it must have one source; give exactly one of scrape, prometheus, sql and info")
	}
	var problems problem.List
	for _, key := range c.given("counter", "gauge", "query", "as", "on", "node", "share_by", "headers", "tls") {
		if own := sourceKeys[sources[0]]; !slices.Contains(own, key) {
			problems.Addf(key, "this key does not go with %s; remove it, and use %s", sources[0], strings.Join(own, ", "))
		}
	}
	if err := cmp.Or(problems.Err(), c.checkKind(), c.checkShare()); err != nil {
		return err
	}
	if c.SQL != "" {
		return nil // only the database can judge a query
	}
	_, err := c.Open(env, Systems{})
	return err
}

func (c Config) checkKind() error {
	series, second := c.given("counter", "gauge", "query"), c.given("of", "misses")
	switch {
	case len(c.Scrape) > 0 && len(series) != 1:
		return problem.At("", "it must name one series; give exactly one of counter and gauge")
	case c.Prometheus != "" && len(series) != 1:
		return problem.At("", "it must name one series; give exactly one of counter, gauge and query")
	case c.As != "" && c.Counter+c.Gauge != "":
		return problem.At("as", "%s says that already; remove this key", series[0])
	case len(second) > 1:
		return problem.At("misses", "a ratio has two counters; give either of or misses")
	case len(second) == 1 && c.Query != "":
		return problem.At(second[0], "a query is one number; use counter in its place, or divide in the query")
	case len(second) == 1 && (c.Gauge != "" || strings.EqualFold(c.As, "gauge")):
		return problem.At(second[0], "a ratio divides the increases of two counters, and this is a gauge; make it a counter")
	case len(second) == 1 && c.busiest():
		return problem.At("node", "a ratio has no busiest node; name one node, or leave this key out")
	case len(second) == 0 && len(series) == 0 && c.As == "":
		return problem.At("as", "the number may be a total or a level; add as: counter to judge it per second, or as: gauge")
	}
	return nil
}

// Blocks says which of a profile's blocks are there.
type Blocks struct{ Cache, Primary, Replica bool }

// ValidateBlocks checks that the profile has the block through which the signal is read.
func (c Config) ValidateBlocks(has Blocks) error {
	switch on := strings.ToLower(c.On); {
	case c.Info != "" && !has.Cache:
		return problem.At("info", "there is no cache to ask; add cache.url")
	case c.SQL == "":
	case on == "primary" && !has.Primary, on == "replica" && !has.Replica:
		return problem.At("on", "there is no %s to ask; add database.%[1]s", on)
	case !has.Primary && !has.Replica:
		return problem.At("sql", "there is no database to ask; add database.primary or database.replica")
	}
	return nil
}

// Planned describes the signal for a recording. Its resolution comes with the first reading.
func (c Config) Planned(name string) results.Signal {
	source := cmp.Or(c.Counter, c.Gauge, c.Query, c.SQL, c.Info)
	switch {
	case c.Of != "":
		source += " of " + c.Of
	case c.Misses != "":
		source += " against " + c.Misses
	case c.ShareBy != "":
		source += " by " + c.ShareBy
	}
	switch {
	case len(c.Scrape) > 1:
		source += ", summed over its endpoints"
	case c.Prometheus != "":
		source += ", through Prometheus"
	case c.busiest():
		source += " in the busiest node's statistics"
	case c.Info != "":
		source += " in the statistics of " + cmp.Or(c.Node, "all nodes")
	}
	return c.Describe(results.Signal{Name: name, Kind: c.kind(), Source: strings.Join(strings.Fields(source), " ")})
}

func (c Config) kind() results.SignalKind {
	switch {
	case c.Of != "" || c.Misses != "" || c.ShareBy != "":
		return results.Ratio
	case c.Counter != "" || strings.EqualFold(c.As, "counter"):
		return results.Counter
	}
	return results.Gauge
}

func (c Config) busiest() bool { return strings.EqualFold(c.Node, "busiest") }

// term is one of the two things that a ratio reads, or the only one of another signal.
type term struct{ key, text string }

func (c Config) terms() []term {
	all := []term{{"counter", c.Counter}, {"gauge", c.Gauge}, {"sql", c.SQL}, {"info", c.Info}, {"of", c.Of}, {"misses", c.Misses}}
	return slices.DeleteFunc(all, func(t term) bool { return t.text == "" })
}

func (c Config) selectors() ([]selector, error) {
	var problems problem.List
	var selectors []selector
	for _, t := range c.terms() {
		s, err := parseSelector(t.text)
		problems.Add(t.key, err)
		selectors = append(selectors, s)
	}
	return selectors, problems.Err()
}

// Hosts lists the hosts that Open's source contacts, apart from the profile's cache and database.
func (c Config) Hosts(env Env) ([]string, error) {
	endpoints, err := c.endpoints(env)
	var hosts []string
	for _, e := range endpoints {
		if host := e.url.Hostname(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// Open returns the source of a valid signal. It connects on the first Read.
func (c Config) Open(env Env, systems Systems) (Source, error) {
	var from snapshotter
	var err error
	switch {
	case c.Prometheus != "":
		return newPrometheus(c, env)
	case c.SQL != "":
		from, err = newStatements(c, systems)
	case c.Info != "":
		from, err = newInfo(c, systems)
	case systems.Page != nil:
		from, err = newPageReader(c, systems.Page)
	default:
		from, err = newScraper(c, env)
	}
	if err != nil {
		return nil, err
	}
	return &polled{snapshotter: from, accumulator: newAccumulator(c), resolution: c.Resolution}, nil
}
