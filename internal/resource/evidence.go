package resource

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Kind says what an Evidence measures. Pipelines read these names.
type Kind string

// The kinds of evidence.
const (
	// InUse is a resource's share in use.
	InUse Kind = "in_use"
	// PoolBusy is the share of a real pool in use. Base is the most connections seen.
	PoolBusy Kind = "pool_busy"
	// HitTime, MissTime and QueryTime are in seconds. Base is the best in any trial.
	HitTime   Kind = "hit_time"
	MissTime  Kind = "miss_time"
	QueryTime Kind = "query_time"
	// QueryRate is a rate that has stopped rising. Base is the rate at BaseScale.
	QueryRate Kind = "query_rate"
	// Evictions is a rate. Base is the rate of misses.
	Evictions Kind = "evictions"
	// BytesSent is the bytes a second of the busiest cache server, whose bandwidth is not known.
	BytesSent Kind = "bytes_sent"
	// NotRead is a resource that gave no readings.
	NotRead Kind = "not_read"
	// RuledOut is a resource that had room while reads were slow. NotRuledOut stands for all that cannot be seen from outside.
	RuledOut    Kind = "ruled_out"
	NotRuledOut Kind = "not_ruled_out"
)

// Evidence is one figure from the worst seconds of the trial at Scale.
type Evidence struct {
	Kind      Kind     `json:"kind"`
	Resource  Resource `json:"resource,omitempty"`
	Part      string   `json:"part,omitempty"`
	Scale     float64  `json:"scale,omitempty"`
	Value     float64  `json:"value"`
	Base      float64  `json:"base,omitempty"`
	BaseScale float64  `json:"base_scale,omitempty"`
}

// String is one phrase, without a capital or a full stop.
func (e Evidence) String() string {
	seconds := func(s float64) string { return units.Duration(time.Duration(s * float64(time.Second))) }
	at, share := " at scale "+units.Number(e.Scale), fmt.Sprintf("%.0f%%", 100*e.Value)
	switch e.Kind {
	case InUse:
		return fmt.Sprintf("%s %s busy%s", subject(e.Resource, e.Part), share, at)
	case PoolBusy:
		return fmt.Sprintf("the pool to the database's %s, of %s, was %s busy%s", e.Part, units.Counted(int(e.Base), "connection"), share, at)
	case HitTime, MissTime, QueryTime:
		what := map[Kind]string{HitTime: "hits", MissTime: "misses", QueryTime: "queries"}[e.Kind]
		return fmt.Sprintf("%s took %s%s, against %s at best", what, seconds(e.Value), at, seconds(e.Base))
	case QueryRate:
		return fmt.Sprintf("queries stopped rising: %s%s, and %s at %s", units.Rate(e.Value), at, units.Rate(e.Base), units.Number(e.BaseScale))
	case Evictions:
		return fmt.Sprintf("the cache is full, and evicted %s for %s of misses%s, so memory is what to buy", units.Rate(e.Value), units.Rate(e.Base), at)
	case BytesSent:
		return fmt.Sprintf("a cache server sent %s%s, which may be all that its link carries", units.Bandwidth(e.Value), at)
	case RuledOut:
		if e.Resource == Cache {
			return "the cache's processors had room, and are ruled out"
		}
		return "the database server had room, and is ruled out"
	case NotRuledOut:
		return "not ruled out are the app servers, a slow link, a connection pooler and any other service that pages wait for"
	case NotRead:
		if e.Resource == Cache {
			return "the cache gave no readings; cache.url would show its use"
		}
		return "the database showed no connections; database.primary or database.replica would show its use"
	}
	return string(e.Kind)
}

func subject(r Resource, part string) string {
	switch r {
	case Database:
		if part == "" {
			return "the database was"
		}
		return "the database's " + part + " was"
	case Cache:
		return "the processor of " + part + " was"
	case Network:
		return "the link of " + part + " was"
	}
	return "the servers' " + cmp.Or(part, "workers") + " were"
}
