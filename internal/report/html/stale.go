package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// staleWrite is one write that readers were slow to see, on a small timeline with a lane for each copy of its key.
type staleWrite struct {
	Key, Length string
	Over        bool
	Lanes       []lane
	// Guides cross every lane, at the write and at the end of its bound.
	Guides []share
	Ticks  []label

	rec *results.Recording
	// windows has one for each route that was stale, the longest first.
	windows []report.StaleWindow
	bound   time.Duration
	axis    results.Span
	// earlier has the values that the key had before the write, and later those of this write and the next ones.
	earlier, later map[results.Value]bool
}

// lane shows one thing over time, and Text says the same in words.
type lane struct {
	Name, Text string
	Bars       []bar
	Marks      []mark
}

// laneKind picks the colour and shape of a bar or a mark.
type laneKind string

const (
	isWrite laneKind = "write"
	// isBefore is the old value while it was still the right one.
	isBefore   laneKind = "before"
	isOld      laneKind = "old"
	isNew      laneKind = "new"
	isOther    laneKind = "other"
	isFault    laneKind = "fault"
	isRecovery laneKind = "recovery"
)

// Y and Height are in pixels, of a lane's 20.
type bar struct {
	Kind      laneKind
	X, Width  share
	Y, Height int
}

type mark struct {
	Kind laneKind
	X    share
	Y    int
}

// staleWritesOf draws each write once, however many routes and bounds it bears on. The longest come first.
func staleWritesOf(v *report.View) (writes []*staleWrite) {
	const maxWrites = 20
	for _, b := range v.Bounds {
		if b.Assertion.Max == nil {
			continue
		}
		bound := duration(b.Assertion.Max.Value)
		for _, w := range b.StaleWindows {
			i := slices.IndexFunc(writes, func(s *staleWrite) bool { return s.Key == w.Key && s.windows[0].Written == w.Written })
			if i < 0 {
				i, writes = len(writes), append(writes, &staleWrite{Key: w.Key, rec: v.Recording})
			}
			writes[i].addWindow(w, bound)
		}
	}
	slices.SortStableFunc(writes, func(a, b *staleWrite) int { return cmp.Compare(b.windows[0].Age, a.windows[0].Age) })
	writes = writes[:min(len(writes), maxWrites)]
	for _, s := range writes {
		s.draw(faultsOf(v))
	}
	return writes
}

// addWindow keeps the first bound that was broken. A tight bound on one route says nothing of another's window.
func (s *staleWrite) addWindow(w report.StaleWindow, bound time.Duration) {
	if len(s.windows) == 0 || !s.Over && w.Age > bound {
		s.bound, s.Over = bound, w.Age > bound
	}
	if s.windowOn(w.Route) == nil {
		s.windows = append(s.windows, w)
		slices.SortStableFunc(s.windows, func(a, b report.StaleWindow) int { return cmp.Compare(b.Age, a.Age) })
	}
}

func (s *staleWrite) windowOn(route string) *report.StaleWindow {
	i := slices.IndexFunc(s.windows, func(w report.StaleWindow) bool { return w.Route == route })
	if i < 0 {
		return nil
	}
	return &s.windows[i]
}

func (s *staleWrite) draw(faults []fault) {
	worst := s.windows[0]
	s.Length = units.Duration(worst.Age)
	if worst.AtLeast {
		s.Length = "at least " + s.Length
	}
	s.drawAxis()
	s.sortValues()
	s.Lanes = []lane{{
		Name: "Write", Marks: []mark{{isWrite, s.place(worst.Known), 10}},
		Text: fmt.Sprintf("%s at %s; its bound of %s ends at %s",
			quoted(worst.Fresh), units.Moment(worst.Known), units.Duration(s.bound), units.Moment(worst.Known+s.bound)),
	}}
	for _, route := range s.rec.Plan.Reads {
		s.drawRoute(route.Name)
		s.drawVariants(route.Name)
	}
	s.drawLayer("Cache", func(l results.Look) results.Layer { return l.Cache })
	s.drawLayer("Replica", func(l results.Look) results.Layer { return l.Replica })
	s.drawLayer("Primary", func(l results.Look) results.Layer { return l.Primary })
	s.drawFaults(faults)
	for _, w := range s.windows {
		s.drawCure(w)
	}
}

// drawAxis leaves out the end of a bound that is far beyond all else, which would squeeze the rest into a corner.
func (s *staleWrite) drawAxis() {
	known, end := s.windows[0].Known, time.Duration(0)
	for _, w := range s.windows {
		end = max(end, w.LastStale, w.FirstFresh)
	}
	if s.bound < 5*(end-known) {
		end = max(end, known+s.bound)
	}
	margin := max((end-known)/8, 20*time.Millisecond)
	s.axis = results.Span{From: known - margin, To: end + margin}
	for _, at := range []time.Duration{known, known + s.bound} {
		if s.shows(at) {
			s.Guides = append(s.Guides, s.place(at))
		}
	}
	for _, tick := range (scale{low: s.axis.From.Seconds(), high: s.axis.To.Seconds()}).ticks(7) {
		at := duration(tick)
		s.Ticks = append(s.Ticks, label{Text: units.Moment(at), X: s.place(at)})
	}
}

func (s *staleWrite) shows(at time.Duration) bool { return s.axis.From <= at && at <= s.axis.To }

func (s *staleWrite) place(at time.Duration) share {
	return scale{low: s.axis.From.Seconds(), high: s.axis.To.Seconds()}.at(at.Seconds())
}

func (s *staleWrite) sortValues() {
	s.earlier, s.later = map[results.Value]bool{}, map[results.Value]bool{s.windows[0].Fresh: true}
	for _, w := range s.windows {
		s.earlier[w.Stale] = true
	}
	for _, w := range s.rec.Writes {
		switch {
		case w.Key != s.Key:
			continue
		case w.Sent < s.windows[0].Written:
			s.earlier[w.Value] = true
		default:
			s.later[w.Value] = true
		}
		if w.Original != nil {
			s.earlier[*w.Original] = true
		}
	}
}

// kindOf goes by the verdict where a value was both, as "absent" can be.
func (s *staleWrite) kindOf(route string, value results.Value) laneKind {
	w := s.windowOn(route)
	switch {
	case w != nil && w.Stale == value:
		return isOld
	case s.later[value]:
		return isNew
	case s.earlier[value]:
		return isOld
	}
	return isOther
}

// routeReads sums up what a route returned. A time of 0 means never.
type routeReads struct{ lastOld, lastOldMiss, firstNew, lastNew time.Duration }

func (s *staleWrite) readsOn(route string) (r routeReads) {
	for _, seen := range s.rec.Sightings {
		if seen.Key != s.Key || seen.Route != route || seen.Overflow {
			continue
		}
		switch kind := s.kindOf(route, seen.Value); {
		case kind == isOld:
			r.lastOld, r.lastOldMiss = max(r.lastOld, seen.LastSent), max(r.lastOldMiss, seen.LastMissEnd)
		case kind == isNew && seen.FirstEnd >= s.windows[0].Written:
			r.firstNew, r.lastNew = min(cmp.Or(r.firstNew, seen.FirstEnd), seen.FirstEnd), max(r.lastNew, seen.LastSent)
		}
	}
	w := s.windowOn(route)
	if w != nil {
		r.lastOld, r.firstNew = w.LastStale, w.FirstFresh
	}
	return r
}

// drawRoute shows all reads on a route. Where some copies were stale and others fresh, the two bars share the lane.
func (s *staleWrite) drawRoute(route string) {
	r, known := s.readsOn(route), s.windows[0].Known
	l := lane{Name: "Route " + route}
	oldHeight, newY := 12, 4
	if r.firstNew != 0 && r.firstNew < r.lastOld {
		oldHeight, newY = 6, 10
	}
	var words []string
	if r.lastOld >= s.axis.From {
		l.Bars = append(l.Bars, s.bar(isBefore, s.axis.From, min(known, r.lastOld), 4, 12))
	}
	if r.lastOld > known {
		l.Bars = append(l.Bars, s.bar(isOld, known, r.lastOld, 4, oldHeight))
		old, w := "an old value", s.windowOn(route)
		if w != nil {
			old = quoted(w.Stale)
		}
		words = append(words, old+" until "+units.Moment(r.lastOld))
	}
	if r.lastOldMiss > known {
		words = append(words, "a miss last fetched it at "+units.Moment(r.lastOldMiss))
	}
	if r.firstNew != 0 {
		l.Bars = append(l.Bars, s.bar(isNew, r.firstNew, max(r.firstNew, r.lastNew), newY, 16-newY))
		words = append(words, "first fresh read at "+units.Moment(r.firstNew))
	}
	if len(words) > 0 {
		l.Text = strings.Join(words, "; ")
		s.Lanes = append(s.Lanes, l)
	}
}

func (s *staleWrite) bar(kind laneKind, from, to time.Duration, y, height int) bar {
	const thinnest = 0.004
	return bar{kind, s.place(from), max(s.place(to)-s.place(from), thinnest), y, height}
}

// drawVariants shows the extra reads, which alone tell a route's variants and connections apart.
func (s *staleWrite) drawVariants(route string) {
	const maxVariants = 6
	var variants []string
	probes := map[string]*probeLane{}
	for _, round := range s.rec.Rounds {
		if round.Key != s.Key || round.Route != route || round.Sent < s.windows[0].Known || !s.shows(round.Sent) {
			continue
		}
		for _, answer := range round.Answers {
			if probes[answer.Variant] == nil {
				variants, probes[answer.Variant] = append(variants, answer.Variant), &probeLane{}
			}
			probes[answer.Variant].add(s.kindOf(route, answer.Value), s.place(round.Sent), answer.Count)
		}
	}
	if len(variants) == 1 && probes[variants[0]].old == 0 {
		return // the route's own lane has said it all
	}
	for _, variant := range variants[:min(len(variants), maxVariants)] {
		s.Lanes = append(s.Lanes, probes[variant].lane("↳ "+cmp.Or(variant, "extra reads"), "read"))
	}
}

func (s *staleWrite) drawLayer(name string, layerOf func(results.Look) results.Layer) {
	var probes probeLane
	first := ""
	for _, w := range s.windows {
		for _, look := range s.rec.LooksAt(w.Key, w.Route, w.Stale) {
			layer := layerOf(look)
			if layer == (results.Layer{}) {
				continue
			}
			kind := map[results.Holding]laneKind{results.HoldsOld: isOld, results.HoldsNew: isNew}[layer.Holds]
			probes.add(cmp.Or(kind, isOther), s.place(look.At), 1)
			first = cmp.Or(first, "at "+units.Moment(look.At)+" the "+report.LayerWords(strings.ToLower(name), layer))
		}
	}
	if first != "" {
		l := probes.lane(name, "probe")
		l.Text = first + "; " + l.Text
		s.Lanes = append(s.Lanes, l)
	}
}

// probeLane gathers single looks at one copy.
type probeLane struct {
	marks    []mark
	old, all int
}

// add sets a mark a little above or below the lane's middle by its kind, so that a mixed answer shows as both.
func (p *probeLane) add(kind laneKind, x share, count int) {
	p.all += count
	y := 13
	if kind == isOld {
		p.old, y = p.old+count, 7
	}
	covered := slices.ContainsFunc(p.marks, func(m mark) bool { return m.Kind == kind && max(m.X-x, x-m.X) < 0.01 })
	if !covered {
		p.marks = append(p.marks, mark{kind, x, y})
	}
}

func (p *probeLane) lane(name, noun string) lane {
	return lane{Name: name, Marks: p.marks, Text: fmt.Sprintf("old in %s of %s", units.Count(p.old), units.Counted(p.all, noun))}
}

func (s *staleWrite) drawFaults(faults []fault) {
	const maxFaults = 6
	faults = slices.DeleteFunc(faults, func(f fault) bool { return f.From > s.axis.To.Seconds() || f.Recovered < s.axis.From.Seconds() })
	for _, f := range faults[:min(len(faults), maxFaults)] {
		from, to, recovered := duration(f.From), duration(f.To), duration(f.Recovered)
		s.Lanes = append(s.Lanes, lane{
			Name: "Fault " + f.Name, Text: timeSpan(from, to),
			Bars: []bar{s.bar(isRecovery, from, recovered, 4, 12), s.bar(isFault, from, to, 4, 12)},
		})
	}
}

func (s *staleWrite) drawCure(w report.StaleWindow) {
	l := lane{Name: "Cure", Text: "on " + metric.Quote(w.Route) + " " + ending(w)}
	if w.FirstFresh != 0 && (!w.AtLeast || w.EvictedBy+w.ClearedBy != "") {
		l.Marks = []mark{{isNew, s.place(max(w.FirstFresh, w.LastStale)), 10}}
	}
	s.Lanes = append(s.Lanes, l)
}

func ending(w report.StaleWindow) string {
	switch {
	case w.EvictedBy != "":
		return fmt.Sprintf("it healed only when chaos step %q removed entries", w.EvictedBy)
	case w.ClearedBy != "":
		return fmt.Sprintf("it healed just as %q was written, which may have cleared it", w.ClearedBy)
	case w.FirstFresh == 0:
		return "no read returned the new value"
	case w.AtLeast:
		return "it was not seen to heal"
	case w.FirstFresh < w.LastStale:
		return "the old value was served again after the new one, and last at " + units.Moment(w.LastStale)
	}
	return "it healed by " + units.Moment(w.FirstFresh)
}

func quoted(v results.Value) string {
	if v.Absent {
		return "absent"
	}
	return metric.Quote(v.Text)
}
