package calibrate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/workloads"
)

func (r *Result) headline() string {
	switch r.Verdict {
	case assertions.Fail:
		return "The model DOES NOT FIT the runs; do not plan with it."
	case assertions.Inconclusive:
		return "The model fits the runs, but they were TOO GENTLE to show the limit."
	}
	return "The model fits the runs."
}

// Sections lays the result out for a terminal, with the conclusion last.
func (r *Result) Sections() []facts.Section {
	m := r.model
	values := facts.Section{Title: "The model, from " + units.Counted(len(m.runs), "run")}
	for _, s := range m.settings {
		values.Add(strings.TrimPrefix(s.Key, "shop."), s.describe())
	}
	sections := []facts.Section{values}
	for _, c := range r.comparisons {
		sections = append(sections, c.section(r.eachFill))
	}
	notes := facts.Section{Title: "Notes"}
	for _, note := range m.notes {
		notes.Add("", note)
	}
	return append(sections, notes, r.conclusion())
}

func (s setting) describe() string {
	text := fmt.Sprintf("%s, %s: %s", cmp.Or(s.shown, s.text), s.Basis, s.Source)
	if s.shown != "" || s.Worst == "" && s.Best == "" {
		return text
	}
	return fmt.Sprintf("%s; at worst %s, at best %s", text, brief(cmp.Or(s.Worst, s.text)), brief(cmp.Or(s.Best, s.text)))
}

// brief keeps only the median of a distribution.
func brief(value string) string {
	median, _, _ := strings.Cut(strings.TrimPrefix(value, "{median: "), ",")
	return median
}

func (c comparison) section(eachFill float64) facts.Section {
	s := facts.Section{Title: fmt.Sprintf("%s beside the model, from %s", c.run.dir, c.start)}
	if c.run.cut != "" {
		s.Add("used", fmt.Sprintf("its first %s, since %s", units.Duration(c.run.span), c.run.cut))
	}
	if c.run.guessed {
		s.Add("guessed", "which reads were hits and which misses, by their times")
	}
	for _, row := range c.rows(eachFill) {
		text := fmt.Sprintf("%s real, %s modelled", row.actual, row.modelled)
		if !row.fits {
			text += ": DOES NOT FIT"
		}
		s.Add(row.name, text)
	}
	return s
}

func (r *Result) conclusion() facts.Section {
	m := r.model
	s := facts.Section{Title: r.headline()}
	for _, misfit := range m.misfits {
		s.Add("Misfit", misfit)
	}
	for _, kind := range resource.All() {
		limit, known := m.limits[kind]
		if known && !math.IsInf(limit, 1) && r.Verdict != assertions.Fail {
			s.Add("Limit", fmt.Sprintf("%s: about %s of reads, %s times the busiest run", kind, units.Rate(limit), units.Number(limit/m.busiest)))
		}
	}
	for _, unseen := range r.unseen {
		s.Add("Too gentle", unseen)
	}
	switch {
	case r.Verdict == assertions.Fail:
		s.Add("Next", "Correct what the profile states, keep other work off the system and the generator, add a warm_up, and run again. "+
			"If it still does not fit, the shop lacks something that this system does: search the system itself.")
	case len(r.unseen) > 0:
		s.Add("Next", r.nextRun())
	}
	return s
}

// nextRun says which run would show more: bursts first, since they add no load, and then half as much load again.
func (r *Result) nextRun() string {
	busiest := slices.MaxFunc(r.model.runs, func(a, b *run) int { return cmp.Compare(a.rate(), b.rate()) })
	scale, flags := cmp.Or(busiest.rec.Plan.Scale, 1), ""
	for _, w := range busiest.traffic.Workloads {
		if w.Type != workloads.Replay {
			flags += fmt.Sprintf(" --set 'workloads.%s.arrivals=bursts'", w.Name)
		}
	}
	tried := slices.ContainsFunc(r.model.runs, func(other *run) bool {
		return near(other.rate(), busiest.rate(), 1.2) && slices.ContainsFunc(other.traffic.Workloads, inBursts)
	})
	if tried || flags == "" || !math.IsInf(r.Limit, 1) && r.Limit > 4*busiest.rate() {
		scale *= 1.5
	}
	return fmt.Sprintf("Add a run of 30s with --scale %.4g%s, and calibrate again from all of them.", scale, flags)
}
