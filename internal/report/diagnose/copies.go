package diagnose

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/results"
)

// split is how the copies of a key differed in one round.
type split int

const (
	allFresh split = iota
	allStale
	// byVariant has each variant wholly stale or wholly fresh, and byServer both answers within one variant.
	byVariant
	byServer
)

// comparison sets a round's answers against a write.
type comparison struct {
	round results.Round
	split split
	// staleVariant and freshVariant are examples of each.
	staleVariant, freshVariant string
	stale, fresh               int
	// staleOn and freshOn have a bit for each connection.
	staleOn, freshOn uint64
}

func compare(round results.Round, isFresh func(results.Value) bool) comparison {
	c := comparison{round: round}
	for _, a := range round.Answers {
		if isFresh(a.Value) {
			c.freshVariant, c.fresh, c.freshOn = a.Variant, c.fresh+a.Count, c.freshOn|a.Connections
		} else {
			c.staleVariant, c.stale, c.staleOn = a.Variant, c.stale+a.Count, c.staleOn|a.Connections
		}
	}
	mixed := slices.ContainsFunc(round.Answers, func(a results.Answer) bool {
		return !isFresh(a.Value) && slices.ContainsFunc(round.Answers, func(b results.Answer) bool { return b.Variant == a.Variant && isFresh(b.Value) })
	})
	switch {
	case c.stale == 0:
	case c.fresh == 0:
		c.split = allStale
	case mixed:
		c.split = byServer
	default:
		c.split = byVariant
	}
	return c
}

// lastingSplit returns the first round past the bound, if the copies differed in one way from then on, and did so
// after most writes. Copies that merely expire one by one differ for a while, and a race strikes only now and then.
func (c *staleCase) lastingSplit(how split) (first comparison, lasting bool) {
	noRace := c.onlyHits() || c.unreadAroundWrite() && !c.mayBeRefilled() || how == byVariant && c.onlyRoundsWereStale()
	if !noRace || c.route().Browser || !c.AtLeast && !c.rewritten() {
		return first, false
	}
	var rounds []comparison
	for _, round := range c.rounds {
		if round.Sent >= c.Known+c.bound && round.Sent <= c.LastStale && len(round.Answers) > 0 {
			rounds = append(rounds, compare(round, func(v results.Value) bool { return v != c.Stale }))
		}
	}
	differs := func(r comparison) bool {
		// A few reads may all happen to reach the stale server.
		const enough = 8
		return r.split != how && (how == byVariant || r.stale+r.fresh >= enough) || how == byVariant && r.staleVariant != rounds[0].staleVariant
	}
	if len(rounds) == 0 || rounds[0].split != how || slices.ContainsFunc(rounds, differs) {
		return first, false
	}
	var alike, compared float64
	for _, fate := range c.fates(c.Route, c.bound) {
		if fate.compared {
			compared++
			if fate.split == how {
				alike++
			}
		}
	}
	return rounds[0], alike >= mainShare*compared
}

// onlyRoundsWereStale reports whether the workloads' own reads got the new value, and no round fetched the
// old one again. Then the stale variant is one that nobody asked for in time to race the write.
func (c *staleCase) onlyRoundsWereStale() bool {
	byWorkloads := c.fresh.Count
	for _, round := range c.rounds {
		for _, a := range round.Answers {
			switch {
			case round.Sent < c.Written:
			case a.Value != c.Stale:
				byWorkloads -= int64(a.Count)
			case a.Miss:
				return false
			}
		}
	}
	const enough = 3
	return byWorkloads >= enough
}

// staleVariant: on the same connections, one variant had the new value and another kept the old.
func staleVariant(c *staleCase) *Cause {
	r, lasting := c.lastingSplit(byVariant)
	if !lasting {
		return nil
	}
	return &Cause{
		Kind:    StaleVariant,
		Summary: Finding{Claim: VariantKept, Route: c.Route, Name: r.staleVariant},
		Evidence: evidence(
			Finding{Claim: VariantsDiffered, At: r.round.Sent, Key: c.Key, Count: int64(r.stale), Name: r.staleVariant, Of: int64(r.fresh), Behind: r.freshVariant},
			c.onlyHitsEvidence()),
		Defences: []string{"purge every variant of a page, as by a tag or a ban", r.variantDefence()},
	}
}

// staleServer: the same request got the old value or the new one, by where it went, and that did not change.
func staleServer(c *staleCase) *Cause {
	r, lasting := c.lastingSplit(byServer)
	if !lasting {
		return nil
	}
	detail := Finding{Claim: RepliesDiffered, At: r.round.Sent, Key: c.Key, Count: int64(r.stale), Of: int64(r.stale + r.fresh)}
	if r.staleOn&r.freshOn == 0 {
		detail.Claim, detail.Count, detail.Of = ConnectionsDiffered, int64(bits.OnesCount64(r.staleOn)), int64(bits.OnesCount64(r.staleOn|r.freshOn))
	}
	return &Cause{
		Kind:     StaleServer,
		Summary:  Finding{Claim: ServerNeverHeard, Route: c.Route},
		Evidence: evidence(detail, c.onlyHitsEvidence()),
		Defences: []string{"send each invalidation to every server", "one cache that all servers share", "a TTL within the bound for each server's own copies"},
	}
}

// variantDefence depends on whether the variants differ in a credential, which a variant's name tells by what it lacks.
func (r comparison) variantDefence() string {
	lacksCredential := func(variant string) bool {
		return strings.Contains(variant, "no Authorization") || strings.Contains(variant, "no Cookie")
	}
	if lacksCredential(r.staleVariant) && !lacksCredential(r.freshVariant) {
		return "invalidate the copies of visitors too, and not only those of clients with credentials"
	}
	return "keep one copy, and compress it on the way out"
}
