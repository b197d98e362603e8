package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxStages      = 10_000
	maxConnections = 50_000
	// A long list that is all in the wrong format needs only its first few complaints.
	maxKeyProblems = 5
)

// Validate returns everything that is wrong with the workload in a run of the given
// duration, except for its route. If catalog is nil, keys are not looked up.
func (w Workload) Validate(catalog *Catalog, duration time.Duration) error {
	var problems problem.List
	if strings.TrimSpace(w.Name) == "" {
		problems.Addf("name", "the workload has no name; give it one, such as catalog")
	}
	switch {
	case w.At < 0:
		problems.Addf("at", "%s is negative; write a time from 0s up", w.At)
	case w.At >= duration:
		problems.Addf("at", "%s is not before the end of the run at %s; start sooner, or lengthen the run", w.At, duration)
	}
	if len(w.Client) > maxIDLength || strings.ContainsFunc(w.Client, func(r rune) bool { return r < ' ' || r > '~' }) {
		problems.Addf("client", "the name cannot be sent in a header; use up to %s printable ASCII characters", units.Count(maxIDLength))
	}
	problems.Add("", w.validateRepetition(duration))
	_, queryErr := w.parameters()
	problems.Add("query", queryErr)
	if w.For < 0 {
		problems.Addf("for", "%s is negative; write a time from 0s up", w.For)
	}
	switch known := []Arrivals{Poisson, Even, Bursts}; {
	case w.Arrivals != "" && !slices.Contains(known, w.Arrivals):
		problems.Addf("arrivals", "%q is not a kind of arrivals; %s", w.Arrivals, problem.Suggest(w.Arrivals, known))
	case w.Arrivals == Bursts && w.Writes():
		problems.Addf("arrivals", "only reads come in bursts; write poisson or even")
	}
	switch {
	case w.timed():
	case w.ClosedLoop():
		problems.Add("", w.validateClosedLoop())
	default:
		problems.Add("", w.validateOpenLoop(duration))
	}
	switch w.Type {
	case Zipf:
		problems.Add("", w.validateZipf(catalog))
	case HotKey:
		problems.Add("", w.validateHotKey(catalog))
	case Write:
		problems.Add("", w.validateWrite(catalog, duration))
	case Enumeration:
		problems.Add("", w.validateMalformed(catalog))
		if problems.Err() == nil {
			problems.Add("", w.validateEnumeration(catalog, duration))
		}
	case Replay:
		problems.Add("", w.validateReplay())
	case Scan:
	default:
		problems.Addf("type", "%q is not a type of workload; %s", w.Type, problem.Suggest(w.Type, []Type{Zipf, HotKey, Enumeration, Scan, Replay, Write}))
	}
	return problems.Err()
}

func (w Workload) validateClosedLoop() error {
	switch {
	case w.Writes():
		return problem.At("rate", "writes cannot run as a closed loop; state a rate, such as 10/s")
	case len(w.Stages) > 0:
		return problem.At("stages", "a closed loop has no rate to ramp; remove the stages, or replace max with a rate")
	case w.Connections < 1:
		return problem.At("connections", "rate: max needs a number of connections from 1 up; add one, such as connections: 64")
	case w.Connections > maxConnections:
		return problem.At("connections", "%s is over the limit; use at most %s", units.Count(w.Connections), units.Count(maxConnections))
	}
	return nil
}

func (w Workload) validateOpenLoop(duration time.Duration) error {
	if len(w.Stages) > maxStages {
		return problem.At("stages", "%s stages are over the limit; use at most %s", units.Count(len(w.Stages)), units.Count(maxStages))
	}
	var problems problem.List
	if w.Connections != 0 {
		problems.Addf("connections", "connections is only for a closed loop; remove it, or set rate: max")
	}
	problems.Add("rate", w.Rate.validate())
	for i, stage := range w.Stages {
		problems.Add(fmt.Sprintf("stages.%d.rate", i), stage.Rate.validate())
		if stage.Over < 0 {
			problems.Addf(fmt.Sprintf("stages.%d.over", i), "%s is negative; write a time from 0s up", stage.Over)
		}
	}
	if err := problems.Err(); err != nil || w.writesOnce() {
		return err
	}
	length := duration - w.At
	if w.For > 0 {
		length = min(length, w.For)
	}
	switch {
	case w.Rate == 0 && len(w.Stages) == 0:
		return problem.At("rate", "without a rate above 0/s nothing is sent; add one, such as rate: 100/s, or add stages")
	case length > 0 && w.curve(0, length, 1).total() == 0:
		return problem.At("stages", "the rate stays at 0/s for the %s that the workload lasts; raise a stage's rate, or reach it sooner", length)
	}
	return nil
}

func (r Rate) validate() error {
	switch {
	case r == closedLoop:
		return problem.At("", "a stage cannot ramp to max; state a rate, such as 1500/s")
	case !(r >= 0):
		return problem.At("", "%s is not a rate; write one from 0/s up", r)
	case r > MaxRate:
		return problem.At("", "%s is over the limit; use at most %s", units.Rate(float64(r)), units.Rate(MaxRate))
	}
	return nil
}

// validateNamed checks the ids given by key or keys.
func (w Workload) validateNamed(catalog *Catalog) error {
	if w.Key != "" {
		if len(w.Keys) > 0 {
			return problem.At("keys", "key and keys are both given; keep one")
		}
		return problem.Under("key", w.validateID(w.Key, catalog))
	}
	var problems problem.List
	seen, complaints := map[string]bool{}, 0
	for i, id := range w.Keys {
		err := w.validateID(id, catalog)
		if err == nil && seen[id] {
			err = problem.At("", "%q is listed twice; remove one", id)
		}
		seen[id] = true
		if err != nil && complaints < maxKeyProblems {
			problems.Add(fmt.Sprintf("keys.%d", i), err)
			complaints++
		}
	}
	return problems.Err()
}

func (w Workload) validateID(id string, catalog *Catalog) error {
	if err := checkID(id); err != nil || catalog == nil {
		return err
	}
	_, exists := catalog.Rank(id)
	switch {
	case exists && w.AsksForAbsent() && catalog.table != nil:
		return problem.At("", "%q is in the key file; remove absent: true, or use an id that does not exist", id)
	case exists && w.AsksForAbsent():
		return problem.At("", "%q is one of the keys that exist; remove absent: true, or use an id such as %q", id, catalog.ID(catalog.Len()+1))
	case exists || w.AsksForAbsent():
		return nil
	}
	remedy := "use one of those, or add absent: true if it does not exist"
	if w.Writes() {
		remedy = "use one of those, or change the keys block to include it, or add absent: true to create it"
	}
	if catalog.table != nil {
		return problem.At("", "%q is not in the key file, which has ids such as %q; %s", id, catalog.ID(1), remedy)
	}
	return problem.At("", "%q is not among the keys %q to %q; %s", id, catalog.ID(1), catalog.ID(catalog.Len()), remedy)
}
