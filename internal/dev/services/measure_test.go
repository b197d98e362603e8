//go:build !race

package services

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/search/explore"
)

var measuredSeeds = flag.Uint64("measured", 12, "how many services explore's first step measures")

// measureService gives each trial a service that has just started, and charges it the time of a real one.
func measureService(seed uint64, d Design, rate int, counter bool) (explore.Measured, error) {
	text := Drill{Bound: time.Second, readRate: rate, writes: "top: 4"}.Profile(d)
	if counter {
		text += "signals: {db_demand: {scrape: \"http://service.test/metrics\", counter: queries_total}}\n"
	}
	p, err := profile.Parse("service.yaml", []byte(text), profile.Options{Seed: &seed})
	if err != nil {
		return explore.Measured{}, err
	}
	allowance, err := explore.NewAllowance(p)
	if err != nil {
		return explore.Measured{}, err
	}
	random := rand.New(rand.NewPCG(seed, 1))
	return allowance.Measure(10*time.Minute, false, func(s profile.Schedule) (*explore.Trial, error) {
		trial, err := p.WithSchedule(s)
		err = errors.Join(err, allowance.Check(s))
		if err != nil {
			return nil, err
		}
		virtual := clock.NewVirtual()
		recording, err := record(trial, virtual, New(d, virtual, random, time.Second))
		return &explore.Trial{Recording: recording, Took: s.Duration + time.Second}, err
	})
}

// untrue lists the figures that contradict the design. One that is unknown contradicts nothing.
func untrue(r explore.MeasuredRoute, d Design) (wrong []string) {
	check := func(holds bool, what string) {
		if !holds {
			wrong = append(wrong, what)
		}
	}
	// The hit header is the outermost cache's. A read's time and the counter may show an inner one instead.
	lifetimes := []time.Duration{d.outermost().TTL}
	if r.By != explore.ByHitField {
		lifetimes = []time.Duration{d.Edge.TTL, d.Local.TTL, d.Shared.TTL}
	}
	l, isOne, isLonger := r.Lifetime, false, false
	for _, ttl := range lifetimes {
		isOne = isOne || (l.Typical-ttl).Abs() <= ttl/10+l.Within
		isLonger = isLonger || l.LongerThan <= ttl+ttl/10+time.Second
	}
	check(l.Typical == 0 || isOne, "lifetime")
	check(isLonger, "longer than")
	check(r.Cached != explore.No || d.outermost().TTL < time.Second, "cached")
	copies := 1
	if d.Edge.TTL == 0 && d.Local.TTL > 0 {
		copies = d.Servers
	}
	check(r.Copies <= copies, "copies")
	fill := d.ServeTime + d.QueryTime
	check(r.FillTime == 0 || r.FillTime > fill/2 && r.FillTime < 2*(fill+3*d.HopTime), "fill time")
	check(r.CachesNotFound != explore.Yes, "not found")
	check(len(r.Variants) == 0 || d.Gzip, "variants")
	for _, w := range r.Writes {
		check(d.Bug != NoBug || !w.AtLeast && w.Delay < time.Second, "a sound write's delay")
		check(d.Bug != InvalidatesNothing || w.AtLeast || d.outermost().TTL < long, "a write that never shows")
	}
	return wrong
}

func TestSweepMeasuredFiguresAgreeWithTheDesign(t *testing.T) {
	slow.Skip(t)
	type tally struct{ services, cached, short, lifetimes int }
	tallies := map[string]tally{}
	for seed := *firstSeed; seed < *firstSeed+*measuredSeeds; seed++ {
		random := rand.New(rand.NewPCG(seed, 2))
		d := NewDesign(random, Drill{Bound: time.Second})
		if d.Bug == SharesEntry {
			continue // two keys' reads keep one entry filled
		}
		if random.IntN(3) > 0 {
			*d.outermost() = Layer{TTL: between(random, time.Second, 10*time.Second), Invalidated: d.outermost().Invalidated || d.Bug == NoBug, Delay: d.outermost().Delay}
		}
		d.HitHeader, d.SparesWriter = seed%2 == 0, false
		counter := seed%4 == 1
		m, err := measureService(seed, d, pick(random, 20, 60, 150), counter)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		r := m.Main()
		if wrong := untrue(r, d); len(wrong) > 0 {
			t.Errorf("seed %d: wrong %q\n%+v\n%+v", seed, wrong, d, r)
		}
		way := cmp.Or(map[bool]string{true: "header"}[d.HitHeader], fmt.Sprint("no header, counter ", counter))
		n := tallies[way]
		n.services++
		if r.Cached == explore.Yes {
			n.cached++
		}
		// Without a header, only the expiry of the last cache before the database need show.
		if ttl := d.outermost().TTL; ttl >= time.Second && ttl < long && (d.HitHeader || d.Edge.TTL+d.Local.TTL+d.Shared.TTL == ttl) {
			n.short++
			if r.Lifetime.Typical > 0 {
				n.lifetimes++
			} else {
				t.Logf("seed %d: no lifetime\n%+v\n%+v", seed, d, r)
			}
		}
		tallies[way] = n
	}
	t.Logf("%+v", tallies)
	if n := tallies["header"]; 10*n.lifetimes < 8*n.short {
		t.Errorf("with a hit header, only %d of %d lifetimes were found", n.lifetimes, n.short)
	}
}

func TestSweepMeasuresWithoutAHitHeader(t *testing.T) {
	const ms = time.Millisecond
	shared := Layer{TTL: 3 * time.Second, Invalidated: true}
	for _, test := range []struct {
		name    string
		design  Design
		counter bool
		cached  explore.Known
		by      explore.Method
	}{
		{"a slow query", Design{Shared: shared, QueryTime: 20 * ms, Stalls: 0.01}, false, explore.Yes, explore.ByTiming},
		{"a quick query", Design{Shared: shared}, false, explore.Unknown, ""},
		{"a quick query that is counted", Design{Shared: shared}, true, explore.Yes, explore.ByCounter},
		{"no cache", Design{QueryTime: 20 * ms, Stalls: 0.01}, false, explore.Unknown, ""},
		{"no cache, and a counter", Design{QueryTime: 20 * ms}, true, explore.No, explore.ByCounter},
	} {
		d := test.design
		d.Bug, d.Servers, d.ServeTime, d.Noise = NoBug, 1, 2*ms, 0.2
		m, err := measureService(1, d, 100, test.counter)
		r := m.Main()
		if err != nil || r.Cached != test.cached || r.By != test.by || (r.Lifetime.Typical > 0) != (test.cached == explore.Yes) || len(untrue(r, d)) > 0 {
			t.Errorf("%s: %+v, %v", test.name, r, err)
		}
	}
}

func TestSweepMeasuresEachServersCopy(t *testing.T) {
	for _, bug := range []Bug{OneServerMisses, NoBug} {
		d := Design{Bug: bug, Servers: 3, Balancer: Random, Local: Layer{TTL: long, Invalidated: true}, HitHeader: true, QueryTime: 10 * time.Millisecond}
		m, err := measureService(1, d, 20, false)
		r := m.Main()
		if err != nil || r.Copies != 3 || len(r.Writes) != 1 || r.CopiesDiffer != (bug != NoBug) || r.Writes[0].AtLeast != (bug != NoBug) {
			t.Errorf("%s: %+v, %v", bug, r, err)
		}
	}
}
