package explore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// learn takes in the probes of one trial. What an earlier trial showed stays, unless this one shows more.
func (r *MeasuredRoute) learn(all []probeReads, recording *results.Recording, countsQueries bool) {
	probes, absent := readsFor(all, r.Name, forLifetime), readsFor(all, r.Name, forAbsent)
	answered := answeredProbes(probes)
	switch {
	case len(answered) == 0 && r.Cached == Unknown:
		r.Problem = "too few of its reads were answered"
		for _, p := range probes {
			if p.cause != "" {
				r.Problem = "its reads got " + p.cause
			}
		}
	case len(answered) == 0:
	case countsQueries:
		r.learnFromCounter(answered[0], answeredProbes(absent), recording)
	case anyMarked(answered):
		r.learnFromHits(answered)
	default:
		r.learnFromTimes(answered)
	}
	r.CachesNotFound = cmp.Or(r.CachesNotFound, r.cachesNotFound(answeredProbes(absent)))
	for _, p := range absent {
		r.RefusesUnknownIDs = r.RefusesUnknownIDs || len(answered) > 0 && p.unexpected > len(p.reads)
	}
	r.learnStated(recording)
}

// answeredProbes leaves out those with so many failed reads that a fill may have been among them.
func answeredProbes(probes []probeReads) []probeReads {
	return slices.DeleteFunc(slices.Clone(probes), func(p probeReads) bool { return len(p.reads) < 2 || 20*p.failed > len(p.reads) })
}

func anyMarked(probes []probeReads) bool {
	return slices.ContainsFunc(probes, func(p probeReads) bool {
		return slices.ContainsFunc(p.reads, func(read probeRead) bool { return read.marked })
	})
}

// timesOf has how long the keys' first reads took, and how long the later ones did, if they are of a kind.
func timesOf(probes []probeReads, kind func(probeRead) bool) (first, later []time.Duration) {
	for _, p := range probes {
		for i, read := range p.reads {
			switch {
			case !kind(read):
			case i == 0:
				first = append(first, read.took)
			default:
				later = append(later, read.took)
			}
		}
	}
	return first, later
}

func isHit(read probeRead) bool  { return read.hit }
func isMiss(read probeRead) bool { return !read.hit }
func isRead(probeRead) bool      { return true }

func (r *MeasuredRoute) learnFromHits(probes []probeReads) {
	_, hits := timesOf(probes, isHit)
	cold, misses := timesOf(probes, isMiss)
	r.By, r.FillTime = ByHitField, cmp.Or(r.FillTime, median(cold), median(misses))
	if len(hits) == 0 {
		r.Cached = cmp.Or(r.Cached, No)
		return
	}
	r.Cached, r.HitTime = Yes, median(hits)
	r.learnLifetime(watchesOf(probes, isMiss), true)
}

func watchesOf(probes []probeReads, isFill func(probeRead) bool) (keys []keyWatch) {
	for _, p := range probes {
		keys = append(keys, watchOf(p.reads, isFill))
	}
	return keys
}

// slowerThan is the least that a read must take to stand out from these: twice the usual time, and more than nearly all.
func slowerThan(times []time.Duration) time.Duration {
	usual := median(times)
	return max(2*usual, usual+time.Millisecond, slices.Sorted(slices.Values(times))[len(times)*3/4]*3/2)
}

// learnFromTimes takes a route for cached if the first read of most keys was slow and the later ones were not, or if slow
// reads come in a rhythm. Reads that are all alike prove nothing: they may all be fills, or fills may be quick.
func (r *MeasuredRoute) learnFromTimes(probes []probeReads) {
	first, later := timesOf(probes, isRead)
	usual, slow := median(later), slowerThan(later)
	cold := slices.DeleteFunc(slices.Clone(first), func(took time.Duration) bool { return took < slow })
	if len(cold) >= minProbes && 2*len(cold) > len(first) {
		r.Cached, r.By, r.FillTime = Yes, ByTiming, cmp.Or(r.FillTime, median(cold))
	}
	// Halfway to a fill, on a scale of ratios. A miss that another cache answers may not reach that.
	slow = max(slow, time.Duration(math.Sqrt(float64(usual)*float64(r.FillTime))))
	keys := watchesOf(probes, func(read probeRead) bool { return read.took >= slow })
	if r.Cached == Unknown {
		_, found := findRhythm(keys, false)
		if !found {
			return
		}
		r.Cached, r.By = Yes, ByTiming
	}
	r.HitTime = usual
	r.learnLifetime(keys, false)
	r.FillTime = cmp.Or(r.FillTime, r.RefillTime)
}

func (r *MeasuredRoute) learnLifetime(keys []keyWatch, certain bool) {
	found, has := findRhythm(keys, certain)
	if !has {
		quiet := medianOf(keys, keyWatch.quietest)
		r.Lifetime.LongerThan = max(r.Lifetime.LongerThan, quiet)
		var fills []int
		for _, key := range keys {
			if certain && key.beganCold() && 2*key.quietest() > key.to-key.from && key.to-key.fills[len(key.fills)-1].ended >= key.quietest() {
				fills = append(fills, len(key.fills))
			}
		}
		r.Copies = max(r.Copies, median(fills))
		return
	}
	var fills []int
	for _, l := range found.lives {
		fills = append(fills, l.fills)
	}
	copies := median(fills)
	r.Lifetime = lifetimeOf(found.lives, certain)
	if copies > 1 {
		r.Lifetime = lifetimeOfCopies(keys, found.lives, copies)
	}
	if certain {
		r.Copies = copies
	}
	r.RefillTime = medianOf(found.lives, func(l life) time.Duration { return l.next.took })
}

// learnStated adds what the replies' headers, a cache entry and the profile say of the lifetime.
func (r *MeasuredRoute) learnStated(recording *results.Recording) {
	if r.Cached == No {
		return
	}
	plan, l := recording.Plan, &r.Lifetime
	route := plan.ReadRoute(r.Name)
	// The profile's cache is the application's. A route with a cache of its own goes by the headers.
	ownCache := route.Proxy || route.InFrontOf != ""
	if !ownCache && plan.CacheTTL > 0 {
		l.Stated, l.StatedBy = plan.CacheTTL, "the profile"
	}
	var held time.Duration
	for _, stated := range plan.Lifetimes {
		if stated.Route == r.Name {
			held = stated.Age
			if l.Stated == 0 && stated.Lifetime > 0 {
				l.Stated, l.StatedBy = stated.Lifetime, "Cache-Control"
			}
		}
	}
	for _, look := range recording.Looks {
		if !ownCache && look.Cache.Holds != "" {
			held = max(held, look.Cache.TTL)
		}
	}
	if l.Typical == 0 {
		l.LongerThan = max(l.LongerThan, (held - 1).Truncate(time.Second))
	}
}

// cachesNotFound goes by the hit field, which many servers leave off an error, and otherwise by the times.
func (r *MeasuredRoute) cachesNotFound(probes []probeReads) Known {
	if len(probes) == 0 {
		return Unknown
	}
	_, hits := timesOf(probes, isHit)
	first, later := timesOf(probes, isRead)
	switch {
	case len(hits) > 0:
		return Yes
	// A key's first few reads may each reach another server.
	case anyMarked(probes) && len(later)/len(probes) > r.Copies:
		return No
	case r.FillTime < 2*r.HitTime || r.HitTime == 0:
		return Unknown
	}
	halfway := time.Duration(math.Sqrt(float64(r.HitTime) * float64(r.FillTime)))
	switch {
	case slices.Min(later) > halfway || median(later) > r.FillTime*3/4:
		return No
	case len(first) > 1 && slices.Min(first) > halfway && median(later) < halfway && slices.Min(first) >= slowerThan(later):
		return Yes
	}
	return Unknown
}

// learnLayers finds the routes whose caches a read of each one fills.
func learnLayers(routes []MeasuredRoute, all []probeReads, plan results.Plan) {
	for i := range routes {
		r := &routes[i]
		for _, other := range routes {
			switch fills := r.fills(other, all); {
			case slices.Contains(r.InFrontOf, other.Name):
			case fills && other.fills(*r, all):
				r.SharesWith = append(r.SharesWith, other.Name)
			case fills || plan.ReadRoute(r.Name).InFrontOf == other.Name:
				r.InFrontOf = append(r.InFrontOf, other.Name)
			}
		}
	}
}

// fills reports whether every cold key that was read on this route then hit on the other.
func (r *MeasuredRoute) fills(other MeasuredRoute, all []probeReads) bool {
	filled := 0
	for _, first := range readsFor(all, r.Name, forFront) {
		for _, second := range readsFor(all, other.Name, forBehind) {
			isPair := first.Key == second.Key && second.At-first.At == crossWait
			switch {
			case !isPair || len(first.reads) == 0 || len(second.reads) == 0 || !r.wasCold(first.reads[0]):
			case !other.wasHit(second.reads[0]):
				return false
			default:
				filled++
			}
		}
	}
	return filled > 1
}

// wasCold reports whether no cache had the key: the read missed, and took about as long as a fill.
func (r *MeasuredRoute) wasCold(read probeRead) bool {
	return r.By != "" && !read.hit && r.FillTime > 0 && read.took > r.FillTime/3
}

func (r *MeasuredRoute) wasHit(read probeRead) bool {
	return read.hit || r.By == ByTiming && r.FillTime > 4*r.HitTime && read.took < 2*r.HitTime
}

// learnWrites takes in the trial that wrote keys while it read them.
func (r *MeasuredRoute) learnWrites(all []probeReads, recording *results.Recording) {
	probes := readsFor(all, r.Name, forWrite)
	if len(probes) == 0 {
		return
	}
	for _, w := range recording.Writes {
		i := slices.IndexFunc(probes, func(p probeReads) bool { return p.Key == w.Key })
		if w.Outcome == results.Acknowledged && i >= 0 && len(probes[i].reads) > 0 {
			r.learnWrite(w, probes[i].reads[len(probes[i].reads)-1].sent, recording)
		}
	}
	for _, round := range recording.Rounds {
		for _, answer := range round.Answers {
			if round.Route == r.Name && answer.Variant != "" && !slices.Contains(r.Variants, answer.Variant) {
				r.Variants = append(r.Variants, answer.Variant)
			}
		}
	}
	slices.Sort(r.Variants)
	// Where every key was cached already, only a write has caused a fill.
	if anyMarked(probes) {
		first, later := timesOf(probes, isMiss)
		r.FillTime = cmp.Or(r.FillTime, median(append(first, later...)))
	}
	r.learnStated(recording)
}

// learnWrite needs the time of the key's last read, to tell an old value that went from one that was no longer looked for.
func (r *MeasuredRoute) learnWrite(w results.Write, lastRead time.Duration, recording *results.Recording) {
	var old, fresh results.Sighting
	for _, s := range recording.Sightings {
		switch {
		case s.Key != w.Key || s.Route != r.Name:
		case s.FirstEnd < w.Sent:
			old.Add(s)
		default:
			fresh.Add(s)
		}
	}
	if old.Count == 0 || lastRead <= w.Ended {
		return
	}
	name := recording.Plan.Workloads[w.Workload].Route
	i := slices.IndexFunc(r.Writes, func(d WriteDelay) bool { return d.Write == name })
	if i < 0 {
		i, r.Writes = len(r.Writes), append(r.Writes, WriteDelay{Write: name})
	}
	d := &r.Writes[i]
	d.WriteTime, d.Delay = max(d.WriteTime, w.Ended-w.Sent), max(d.Delay, old.LastSent-w.Ended)
	flipped := fresh.Count > 0 && old.LastSent > fresh.FirstEnd
	// One copy among several is not met by every read.
	d.AtLeast = d.AtLeast || fresh.Count == 0 || old.LastSent >= lastRead || flipped && old.LastSent > lastRead-time.Second
	r.CopiesDiffer = r.CopiesDiffer || flipped
}
