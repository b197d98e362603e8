package explore

import (
	"math"
	"slices"
	"time"
)

// fill is a key being fetched, by one read or by several that overlap.
type fill struct {
	// lastHit is when the read before it was sent, and sent when its own first was. The old copy expired between them.
	lastHit, sent time.Duration
	// ended is when its last read did, and took how long its first one was.
	ended, took time.Duration
}

// keyWatch is the fills of one key that was read about once in each period, from from to to.
type keyWatch struct {
	fills            []fill
	from, to, period time.Duration
	reads            int
}

func watchOf(reads []probeRead, isFill func(probeRead) bool) keyWatch {
	first, last := reads[0], reads[len(reads)-1]
	w := keyWatch{from: first.sent, to: last.sent, period: (last.sent - first.sent) / time.Duration(max(len(reads)-1, 1)), reads: len(reads)}
	var firstEnded time.Duration
	for i, read := range reads {
		switch {
		case !isFill(read):
		case len(w.fills) > 0 && read.sent < firstEnded:
			joined := &w.fills[len(w.fills)-1]
			joined.ended = max(joined.ended, read.sent+read.took)
		default:
			firstEnded = read.sent + read.took
			w.fills = append(w.fills, fill{reads[max(i-1, 0)].sent, read.sent, firstEnded, read.took})
		}
	}
	return w
}

func (w keyWatch) beganCold() bool { return len(w.fills) > 0 && w.fills[0].sent == w.from }

// quietest is the longest time for which the key was read without a fill.
func (w keyWatch) quietest() (longest time.Duration) {
	since := w.from
	for _, f := range w.fills {
		longest, since = max(longest, f.lastHit-since), f.ended
	}
	return max(longest, w.to-since)
}

// life is a fill, and the one that followed when its copy had expired.
type life struct {
	born, next fill
	// fills counts those from born up to next: one for each copy of the key, and any read that was slow by chance.
	fills int
}

func (l life) atLeast() time.Duration { return l.next.lastHit - l.born.ended }
func (l life) atMost() time.Duration  { return l.next.sent - l.born.ended }

// rhythm is how well a lifetime explains the fills.
type rhythm struct {
	lives []life
	// broken counts the fills that no other followed in time. explained and unexplained divide the time watched.
	broken                 int
	explained, unexplained time.Duration
	// chance is how often some fill would have fallen within the tolerance, if they came at random.
	chance float64
}

// rhythmOf follows each key from fill to fill, in steps of about the lifetime.
func rhythmOf(keys []keyWatch, lifetime time.Duration, tolerance float64) (r rhythm) {
	for _, key := range keys {
		slack := time.Duration(tolerance*float64(lifetime)) + key.period
		share := float64(len(key.fills)) / float64(key.reads)
		r.chance += (1 - math.Pow(1-share, float64(2*slack)/float64(key.period))) / float64(len(keys))
		unfilled := key.to - key.from
		if len(key.fills) > 0 {
			unfilled = key.fills[0].sent - key.from
		}
		if unfilled > lifetime+slack {
			r.unexplained += unfilled
		}
		for i := 0; i < len(key.fills); {
			born, next := key.fills[i], nearestFill(key.fills[i:], lifetime, slack)
			switch {
			case next > 0:
				r.lives = append(r.lives, life{born, key.fills[i+next], next})
				r.explained += key.fills[i+next].sent - born.sent
			case born.ended+lifetime+slack > key.to:
				next = len(key.fills)
			case i+1 < len(key.fills):
				r.broken, r.unexplained = r.broken+1, r.unexplained+key.fills[i+1].sent-born.sent
			default:
				r.broken, r.unexplained = r.broken+1, r.unexplained+key.to-born.sent
			}
			i += max(next, 1)
		}
	}
	return r
}

// nearestFill is the index of the one that came a lifetime after the first, or 0.
func nearestFill(fills []fill, lifetime, slack time.Duration) (nearest int) {
	for i := 1; i < len(fills); i++ {
		off := fills[i].sent - fills[0].ended - lifetime
		if off > slack {
			break
		}
		if off.Abs() <= slack {
			nearest, slack = i, off.Abs()
		}
	}
	return nearest
}

func (r rhythm) fits() bool { return len(r.lives) >= 2 && r.explained >= 4*r.unexplained }

// beyondChance uses Chernoff's bound on a binomial's tail. The limit is low because many lifetimes are tried.
func (r rhythm) beyondChance() bool {
	const limit = 1e-4
	n := float64(len(r.lives) + r.broken)
	share := float64(len(r.lives)) / n
	surprise := share * math.Log(share/r.chance)
	if share < 1 {
		surprise += (1 - share) * math.Log((1-share)/(1-r.chance))
	}
	return share > r.chance && math.Exp(-n*surprise) < limit
}

// findRhythm returns the shortest lifetime that explains the fills. marked says that none of them is a read that was only
// slow. Even then, fills that are frequent fit almost any lifetime, and must do so beyond chance.
func findRhythm(keys []keyWatch, marked bool) (rhythm, bool) {
	const rare, step = 0.08, 1.04
	var fills, reads int
	var watched, period time.Duration
	for _, key := range keys {
		fills, reads, watched, period = fills+len(key.fills), reads+key.reads, max(watched, key.to-key.from), max(period, key.period)
	}
	certain := marked && float64(fills-len(keys)) < rare*float64(reads)
	quiet := medianOf(keys, keyWatch.quietest)
	holds := func(r rhythm) bool { return r.fits() && (certain || r.beyondChance()) }
	for lifetime := 2 * period; period > 0 && lifetime < watched; lifetime = time.Duration(step * float64(lifetime)) {
		for _, tolerance := range []float64{0.4, 0.15, 0.03} {
			r := rhythmOf(keys, lifetime, tolerance)
			if !holds(r) {
				continue
			}
			// The first lifetime to fit is at the edge of the tolerance, and may have left out the longest lives.
			centred := rhythmOf(keys, medianOf(r.lives, life.atMost), tolerance)
			// Two copies that expire in turn look like one that lives half as long, until one of them is seen to outlive that.
			if holds(centred) && (!marked || quiet <= slices.Max(sortedBy(centred.lives, life.atMost))+period) {
				return centred, true
			}
		}
	}
	return rhythm{}, false
}

// lifetimeOf is for a key that has one copy. Each life lies between two reads. If one lifetime lies within them all,
// there is no spread, and together they narrow it down. Where a read may be slow by chance, the extremes are left out.
func lifetimeOf(lives []life, certain bool) Lifetime {
	atLeast, atMost := sortedBy(lives, life.atLeast), sortedBy(lives, life.atMost)
	skip := 0
	if !certain {
		skip = len(lives) / 8
	}
	l := Lifetime{Shortest: atMost[skip], Longest: atLeast[len(lives)-1-skip], Expiries: len(lives)}
	if l.Longest <= l.Shortest {
		middle := (l.Shortest + l.Longest) / 2
		l.Typical, l.Within = middle, l.Shortest-middle
		l.Shortest, l.Longest = middle, middle
		return l
	}
	typical := medianOf(lives, func(l life) time.Duration { return (l.atLeast() + l.atMost()) / 2 })
	l.Typical, l.Within = min(max(typical, l.Shortest), l.Longest), medianOf(lives, func(l life) time.Duration { return l.atMost() - l.atLeast() })
	return l
}

// lifetimeOfCopies is for a key that has several. A read reaches each only now and then, so an expiry is noticed late, and no spread can be told.
// No copy lives less long than a key goes without a miss.
func lifetimeOfCopies(keys []keyWatch, lives []life, copies int) Lifetime {
	var gaps []time.Duration
	for _, key := range keys {
		for i := copies; i < len(key.fills); i++ {
			gaps = append(gaps, key.fills[i].sent-key.fills[i-copies].ended)
		}
	}
	late := time.Duration(copies) * medianOf(keys, func(k keyWatch) time.Duration { return k.period })
	least := sortedBy(keys, keyWatch.quietest)[len(keys)*3/4]
	most := max(min(median(gaps), medianOf(lives, life.atMost)+late), least)
	typical := (least + most) / 2
	return Lifetime{Typical: typical, Shortest: typical, Longest: typical, Within: max(most-typical, late/2), Expiries: len(gaps)}
}

func sortedBy[T any](items []T, of func(T) time.Duration) []time.Duration {
	times := make([]time.Duration, len(items))
	for i, item := range items {
		times[i] = of(item)
	}
	slices.Sort(times)
	return times
}

func medianOf[T any](items []T, of func(T) time.Duration) time.Duration {
	return median(sortedBy(items, of))
}

// median is the lower one, and 0 of nothing.
func median[N ~int | ~int64](numbers []N) N {
	if len(numbers) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(numbers))[(len(numbers)-1)/2]
}
