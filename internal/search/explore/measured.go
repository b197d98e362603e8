package explore

import (
	"slices"
	"time"
)

// Measured is what ordinary trials showed of a system from outside. A zero figure is one that is unknown.
type Measured struct {
	// Routes has the read routes, the one with the most traffic first.
	Routes []MeasuredRoute
	Trials int
	// Took is the trials' share of the budget.
	Took time.Duration
}

// Main is the route with the most traffic.
func (m Measured) Main() MeasuredRoute {
	if len(m.Routes) == 0 {
		return MeasuredRoute{}
	}
	return m.Routes[0]
}

// Route returns a route of which nothing is known if there is none of that name.
func (m Measured) Route(name string) MeasuredRoute {
	i := slices.IndexFunc(m.Routes, func(r MeasuredRoute) bool { return r.Name == name })
	if i < 0 {
		return MeasuredRoute{Name: name}
	}
	return m.Routes[i]
}

// Known is yes, no or, if it is empty, unknown.
type Known string

// The answers that a measurement can give.
const (
	Unknown Known = ""
	Yes     Known = "yes"
	No      Known = "no"
)

// Method is how a fill was told from a hit.
type Method string

// The methods, best first.
const (
	ByHitField Method = "hit field"
	ByTiming   Method = "timing"
	ByCounter  Method = "database counter"
)

// MeasuredRoute is one read route.
type MeasuredRoute struct {
	Name string
	// Cached says whether a key that is read again comes from a cache.
	Cached Known
	By     Method
	// Problem says why the route could not be measured.
	Problem  string
	Lifetime Lifetime
	// FillTime is how long a read takes that no cache can answer, and HitTime one that the first cache can.
	FillTime, HitTime time.Duration
	// RefillTime is how long the miss at an expiry takes. It is well under FillTime if another cache answers it.
	RefillTime time.Duration

	// InFrontOf names the routes whose cache a read of this one fills, and SharesWith those that also fill this one's.
	InFrontOf, SharesWith []string
	// Copies is how many misses it takes to cache a key wherever one request can land, as on servers with caches of their own.
	Copies int
	// CopiesDiffer is set if a key's old value was read again after its new one.
	CopiesDiffer bool
	// Variants names the ways of asking that each have a copy, as in "Accept-Encoding: gzip". It is empty if there is one.
	Variants []string

	Writes []WriteDelay
	// CachesNotFound says whether an id that does not exist is answered from a cache when it is asked for again.
	CachesNotFound Known
	// RefusesUnknownIDs is set if such an id got a status that the profile does not expect, such as 403 in place of 404.
	RefusesUnknownIDs bool
}

// Lifetime is how long a copy lives, from the end of the read that filled it.
type Lifetime struct {
	// Typical is 0 unless copies were seen to expire. They did so between Shortest and Longest.
	Typical, Shortest, Longest time.Duration
	// Within is how far off those figures may be, since a key is read only so often.
	Within time.Duration
	// Expiries is how many were seen.
	Expiries int
	// LongerThan is set if Typical is not: how long copies went without a miss, or an Age or an entry's TTL if that is more.
	LongerThan time.Duration
	// Stated is what the system or the profile says, and StatedBy where, as in "Cache-Control".
	Stated   time.Duration
	StatedBy string
}

// Best is the lifetime that was seen, or else the stated one if the trials do not contradict it, or else 0.
func (l Lifetime) Best() time.Duration {
	if l.Typical > 0 || l.Stated+l.Stated/4 < l.LongerThan {
		return l.Typical
	}
	return l.Stated
}

// Expiry is the time, from the sending of a read that misses, within which the copy that it fills will expire.
// Traffic on the key from just before from until just after to meets the expiry.
func (r MeasuredRoute) Expiry() (from, to time.Duration, known bool) {
	l := r.Lifetime
	if l.Typical > 0 {
		return max(l.Shortest-l.Within, 0), l.Longest + l.Within + r.FillTime, true
	}
	// A stated lifetime may be jittered, or counted in whole seconds.
	stated := l.Best()
	return stated - stated/10, stated + max(stated/10, time.Second) + r.FillTime, stated > 0
}

// WriteDelay is how long the writes of one write route took to show on a read route.
type WriteDelay struct {
	Write string
	// WriteTime is how long the write itself took.
	WriteTime time.Duration
	// Delay runs from a write's acknowledgement to the last read of the old value, for the slowest write. Here 0 means at once.
	Delay time.Duration
	// AtLeast is set if the old value was still served when the trial ended.
	AtLeast bool
}
