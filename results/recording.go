// Package results holds what happened in a run, and its file format.
//
// A recording is the only input to a verdict. It keeps only what can be merged:
// counts and histograms, never ratios or percentiles. All times are on one
// monotonic clock that reads zero when the load starts.
package results

import (
	"slices"
	"time"
)

// Format is the version of the recording's file format.
const Format = 1

// Recording is a whole run, as read back from its file. Stream leaves Cells, Samples, HotKeys, Usage
// and Readings empty, so code that may be given its recording reads them through CellList and the like.
type Recording struct {
	Plan Plan
	// Cells are in order of time, and then of workload.
	Cells []Cell
	// Samples are by signal name, in order of time.
	Samples map[string][]Sample
	// Steps has the latest state of each chaos step that began, in order of beginning.
	Steps []Step
	// Writes are in order of Number, which is the order of sending.
	Writes    []Write
	Sightings []Sighting
	Looks     []Look
	HotKeys   []HotKeys
	Usage     []Usage
	// Readings are in order of time.
	Readings []Readings
	// Traces have the first MaxTraced reads, if the plan is Traced.
	Traces []Trace
	// EntryKinds are what a real cache held after the load.
	EntryKinds []EntryKind
	// Rounds and ExtraReads are in order of time.
	Rounds     []Round
	ExtraReads []ExtraReads
	// Audits are of the written keys that an assertion needed read from the source of truth.
	Audits []Audit
	// Leaks describe what Counts.Privacy counts, unless there were too many kinds at once.
	Leaks []Leak
	// FailedRequests has the first of each route and cause, up to 20, in order of time.
	FailedRequests []FailedRequest
	// Warnings are what preflight and the run had to say beside the verdict.
	Warnings []string
	// Workers has the latest state of each that was heard of, in order of Index.
	Workers []Worker
	// End is nil if the process was killed.
	End *End

	// streamed stands in for the lists that Stream leaves empty.
	streamed *lists
}

// HotKeys holds the most read and most missed keys among the reads that ended in Span.
type HotKeys struct {
	Span   Span       `json:"span"`
	Reads  []KeyCount `json:"reads,omitempty"`
	Misses []KeyCount `json:"misses,omitempty"`
	// Failures are the keys that most often got no expected reply, which is how a miss ends under overload.
	Failures []KeyCount `json:"failures,omitempty"`
}

// KeyCount is a key and a lower bound on how often it came.
type KeyCount struct {
	Key   string `json:"key"`
	Count int64  `json:"count"`
}

// Usage is the generator's own use of the machine.
type Usage struct {
	At time.Duration `json:"at"`
	// CPU is the processor time used since the load started.
	CPU time.Duration `json:"cpu"`
	// Memory is the resident size in bytes.
	Memory uint64 `json:"memory"`
	// Worker is the index of the one whose use this is. A follower's Memory is the peak since its last.
	Worker int `json:"worker,omitempty"`
}

// End closes a recording.
type End struct {
	// At is when the load stopped: Plan.Duration, unless Stopped is set.
	At time.Duration `json:"at"`
	// Stopped says why the run ended early, as in "interrupted".
	Stopped string `json:"stopped,omitempty"`
	// PastLimit is set if an abort rule stopped the run for what the target did,
	// and not because its signal could not be read.
	PastLimit bool `json:"past_limit,omitempty"`
	// PrimingReads counts the extra reads that came before writes, and ClosingReads all the others. They are in no Cell.
	PrimingReads int64 `json:"priming_reads,omitempty"`
	ClosingReads int64 `json:"closing_reads"`
	// Restored counts the written keys that got their original value back.
	Restored int `json:"restored"`
	// Unrestored lists those that did not.
	Unrestored []Unrestored `json:"unrestored,omitempty"`
	// NotUndone has what else the run left behind that is no chaos step, such as filler in a cache.
	NotUndone []Step `json:"not_undone,omitempty"`
	// Restore is what reading the keys back showed. It is nil if they were not read back.
	Restore *Restore `json:"restore,omitempty"`
	// StaleRestores has at most one for each read route, and one more for each of its canaries.
	StaleRestores []StaleRestore `json:"stale_restores,omitempty"`
}

// Restore is what the keys were found to hold after they were put back. End.Restored counts those that were verified.
type Restore struct {
	// ChangedByOthers names the keys that someone else wrote during the run. They have that value, and not the original.
	ChangedByOthers []string `json:"changed_by_others,omitempty"`
	// StillServed names the read routes whose caches still served a written value.
	StillServed []string `json:"still_served,omitempty"`
	// Repaired lists the keys that a write damaged, and that are whole again.
	Repaired []Damage `json:"repaired,omitempty"`
	// Unproven counts the verified keys whose acknowledged writes no route ever showed.
	Unproven int `json:"unproven,omitempty"`
	// Reads were sent during the load, just before and after writes, and are in no Cell.
	Reads int64 `json:"reads,omitempty"`
}

// StaleRestore is a key for which a route still served a written value, at least Age after the restore or a write that followed the load.
type StaleRestore struct {
	Key   string        `json:"key"`
	Route string        `json:"route"`
	Age   time.Duration `json:"age"`
	// Canary is set if it was instead the original that the route still served, so long after the canary's write.
	Canary bool `json:"canary,omitempty"`
}

// Damage is what a write changed in a key beside its value.
type Damage struct {
	Key    string   `json:"key"`
	Route  string   `json:"route"`
	Fields []string `json:"fields"`
}

// Unrestored is a key that could not be read back as it was.
type Unrestored struct {
	Key      string `json:"key"`
	Route    string `json:"route"`
	Original Value  `json:"original"`
	Problem  string `json:"problem"`
	// Persona names the one as whom it has to be put back, if any.
	Persona string `json:"persona,omitempty"`
	// InJournal is set if Original is not all that has to be put back, and the undo journal has the rest.
	InJournal bool `json:"in_journal,omitempty"`
}

// Plan is what a run set out to do. It is the first record of a recording.
type Plan struct {
	Format  int    `json:"format"`
	Profile string `json:"profile"`
	// Target describes what was under load, without secrets.
	Target string `json:"target"`
	// Labels are the user's, without secrets.
	Labels Labels `json:"labels,omitempty"`
	// Command repeats the run.
	Command   []string      `json:"command,omitempty"`
	Seed      uint64        `json:"seed"`
	Scale     float64       `json:"scale"`
	Naive     bool          `json:"naive,omitempty"`
	Simulated bool          `json:"simulated,omitempty"`
	Started   time.Time     `json:"started"`
	Duration  time.Duration `json:"duration"`
	// Strict is set if the run went after the evidence that a pass needs, such as a read of each key before its write.
	// Only such a run is held to the rules that ask for it, so any other recording keeps the verdict that it had.
	Strict bool `json:"strict,omitempty"`
	// Traced is set if the run records single reads, for calibration.
	Traced bool `json:"traced,omitempty"`
	// Doubt says why the run cannot pass even if every bound holds, as when its model does not fit the real system.
	Doubt string `json:"doubt,omitempty"`
	// SharedCookie names the read routes whose readers a service could take for the writer, by a cookie or another credential.
	SharedCookie []string `json:"shared_cookie,omitempty"`
	// Defences are those that the reference shop has on.
	Defences []string `json:"defences,omitempty"`
	// Workers is how many processes shared the load, or 0 for a run in one.
	Workers int `json:"workers,omitempty"`
	// WarmUp is what came before time zero, if anything did.
	WarmUp *WarmUp `json:"warm_up,omitempty"`
	// CacheTTL is how long the profile says that an entry lives, or 0.
	CacheTTL time.Duration `json:"cache_ttl,omitempty"`
	// Lifetimes are those that the read routes' replies stated in preflight.
	Lifetimes []StatedLifetime `json:"lifetimes,omitempty"`
	// Tick is the width of a Cell, and so the finest interval that can be judged.
	Tick      time.Duration `json:"tick"`
	Workloads []Workload    `json:"workloads"`
	Reads     []ReadRoute   `json:"reads"`
	Writes    []WriteRoute  `json:"writes,omitempty"`
	Signals   []Signal      `json:"signals,omitempty"`
	Steps     []PlannedStep `json:"steps,omitempty"`
	// Rules say what the personas may and may not see.
	Rules []Rule `json:"rules,omitempty"`
	// Incident is what the run reproduces, if the profile says.
	Incident *Incident `json:"incident,omitempty"`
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

// StatedLifetime is what a reply's headers said of how long a shared cache keeps it.
type StatedLifetime struct {
	Route string `json:"route"`
	// Lifetime is by Cache-Control or Expires, and Age how long the copy had been held. Either may be 0.
	Lifetime time.Duration `json:"lifetime,omitempty"`
	Age      time.Duration `json:"age,omitempty"`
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
	// Times counts the repetitions of writes that have several, which start Every so long. Span covers them all.
	Times int           `json:"times,omitempty"`
	Every time.Duration `json:"every,omitempty"`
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
	// ID is set if a reply says which key it is for.
	ID bool `json:"id,omitempty"`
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
