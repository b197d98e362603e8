package results

import (
	"slices"
	"time"
)

// Plan is what a run set out to do. It is the first record of a recording.
type Plan struct {
	Format  int    `json:"format"`
	Profile string `json:"profile"`
	// Target describes what was under load, without secrets.
	Target string `json:"target"`
	// Command repeats the run.
	Command   []string      `json:"command,omitempty"`
	Seed      uint64        `json:"seed"`
	Scale     float64       `json:"scale"`
	Naive     bool          `json:"naive,omitempty"`
	Simulated bool          `json:"simulated,omitempty"`
	Started   time.Time     `json:"started"`
	Duration  time.Duration `json:"duration"`
	// Workers is how many processes shared the load, or 0 for a run in one.
	Workers int `json:"workers,omitempty"`
	// WarmUp is what came before time zero, if anything did.
	WarmUp *WarmUp `json:"warm_up,omitempty"`
	// CacheTTL is how long the profile says that an entry lives, or 0.
	CacheTTL time.Duration `json:"cache_ttl,omitempty"`
	// Tick is the width of a Cell, and so the finest interval that can be judged.
	Tick      time.Duration `json:"tick"`
	Workloads []Workload    `json:"workloads"`
	Reads     []ReadRoute   `json:"reads"`
	Writes    []WriteRoute  `json:"writes,omitempty"`
	Signals   []Signal      `json:"signals,omitempty"`
	Steps     []PlannedStep `json:"steps,omitempty"`
	// Rules say what the personas may and may not see.
	Rules []Rule `json:"rules,omitempty"`
}

// Signal finds a signal by name.
func (p Plan) Signal(name string) (Signal, bool) {
	return find(p.Signals, func(s Signal) bool { return s.Name == name })
}

// Step finds a chaos step by name.
func (p Plan) Step(name string) (PlannedStep, bool) {
	return find(p.Steps, func(s PlannedStep) bool { return s.Name == name })
}

// ReadRoute returns a route that extracts nothing if there is none of that name.
func (p Plan) ReadRoute(name string) ReadRoute {
	route, _ := find(p.Reads, func(r ReadRoute) bool { return r.Name == name })
	return route
}

// WriteRoute returns a route that nothing shows if there is none of that name.
func (p Plan) WriteRoute(name string) WriteRoute {
	route, _ := find(p.Writes, func(r WriteRoute) bool { return r.Name == name })
	return route
}

func find[T any](items []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return found, false
}

// WarmUp is load that was sent before the run, and not recorded.
type WarmUp struct {
	Lasted time.Duration `json:"lasted"`
	// HitRatio is that of its last second, if one was measured.
	HitRatio *float64 `json:"hit_ratio,omitempty"`
}

// Span is the time from From up to, but not including, To.
type Span struct {
	From time.Duration `json:"from"`
	To   time.Duration `json:"to"`
}

// Workload is one planned stream of requests.
type Workload struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Route names a write route if Writes is set, and otherwise a read route.
	Route  string `json:"route"`
	Writes bool   `json:"writes,omitempty"`
	// Absent is set if the workload asks for keys that do not exist.
	Absent     bool `json:"absent,omitempty"`
	ClosedLoop bool `json:"closed_loop,omitempty"`
	Span       Span `json:"span"`
	// Personas are those as whom the requests are sent.
	Personas []string `json:"personas,omitempty"`
	// VariedQuery names the query parameters that differ between two requests for one key.
	VariedQuery []string `json:"varied_query,omitempty"`
	// ReadBack names the read route that follows each acknowledged write.
	ReadBack string `json:"read_back,omitempty"`
	// PartOf names the replay whose requests these are, if they are those that found no page.
	PartOf string `json:"part_of,omitempty"`
}

// Within reports whether w is the named workload or a part of it.
func (w Workload) Within(name string) bool { return name == w.Name || name != "" && name == w.PartOf }

// ReadRoute says what a named read extracts from its replies.
type ReadRoute struct {
	Name     string `json:"name"`
	Value    bool   `json:"value,omitempty"`
	Hit      bool   `json:"hit,omitempty"`
	Degraded bool   `json:"degraded,omitempty"`
	// InFrontOf names the read route from which this one's cache fills, or the database, if the profile says.
	InFrontOf string `json:"in_front_of,omitempty"`
	// Proxy is set if an HTTP cache answers, and Browser if that is a browser's.
	Proxy   bool `json:"proxy,omitempty"`
	Browser bool `json:"browser,omitempty"`
}

// WriteRoute is a named write and the read routes that show it.
type WriteRoute struct {
	Name   string   `json:"name"`
	SeenBy []string `json:"seen_by"`
	// StoredIn names the read route that reaches the source of truth, if any does.
	StoredIn string `json:"stored_in,omitempty"`
}

// SignalKind says how a signal's samples become a figure.
type SignalKind string

// The kinds of signal.
const (
	// Counter samples only grow; the figure is their increase per second.
	Counter SignalKind = "counter"
	// Gauge samples are the figure itself.
	Gauge SignalKind = "gauge"
	// Ratio samples hold two counters; the figure is one increase over the other.
	Ratio SignalKind = "ratio"
)

// Signal is a number that is sampled from outside during the run.
type Signal struct {
	Name string     `json:"name"`
	Kind SignalKind `json:"kind"`
	// Source says where it comes from, without secrets.
	Source string `json:"source"`
	// Resolution is how often the source itself changes, or 0 if it is always current.
	Resolution time.Duration `json:"resolution,omitempty"`
}

// PlannedStep is a chaos step as the profile states it.
type PlannedStep struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Span runs from injection to undo. It is empty for an instant step without "for".
	Span Span `json:"span"`
	// Recover is how long recovery may take after the undo.
	Recover time.Duration `json:"recover"`
	// Lag is the delay that a replica-lag step asks for.
	Lag time.Duration `json:"lag,omitempty"`
	// Evicts is set if the fault removes cache entries, and so can hide staleness.
	Evicts bool `json:"evicts,omitempty"`
}
