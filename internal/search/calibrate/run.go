package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// MaxRuns bounds the time that a calibration takes.
	MaxRuns = 20
	// minSpan and minReads are the least of a run that is worth using.
	minSpan  = 3 * time.Second
	minReads = 100
	// maxTrouble is the share of its reads that may fail, or go unsent, in a gentle run.
	maxTrouble = 0.01
)

// run is the part of a real run that calibration can use.
type run struct {
	dir string
	rec *results.Recording
	// span is how much of the load is used, from its start, and cut says why that is not all.
	span time.Duration
	cut  string
	// reads are in order of sending.
	reads []results.TracedRead
	// guessed is set if the replies did not say which were hits.
	guessed bool
	traffic traffic
	// stated has the single values of its profile, by path.
	stated map[string]string
}

func (r *run) rate() float64 { return float64(len(r.reads)) / r.span.Seconds() }

func (r *run) counts() (hits, misses float64) {
	for _, read := range r.reads {
		if read.Hit {
			hits++
		} else if read.Miss {
			misses++
		}
	}
	return hits, misses
}

// keepDisturbed takes the reads that the generator held up for sound ones if they are common, since the rest would be no fair sample.
func (r *run) keepDisturbed() (common bool) {
	hits, _ := r.counts()
	disturbed := 0.0
	for _, read := range r.reads {
		if read.Hit && read.Disturbed {
			disturbed++
		}
	}
	if disturbed <= hits/3 {
		return false
	}
	for i := range r.reads {
		r.reads[i].Disturbed = false
	}
	return true
}

// openRuns refuses the runs that cannot be used, each with its reason.
func openRuns(dirs []string) ([]*run, error) {
	if len(dirs) > MaxRuns {
		return nil, fmt.Errorf("there are %d runs; name up to %d", len(dirs), MaxRuns)
	}
	var runs []*run
	var problems []error
	for _, dir := range dirs {
		r, err := openRun(dir)
		if err == nil {
			err = r.checkAgainst(runs)
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		runs = append(runs, r)
	}
	return runs, errors.Join(problems...)
}

func openRun(dir string) (*run, error) {
	opened, err := saved.Reopen(dir)
	if err != nil {
		return nil, err
	}
	r := &run{dir: dir, rec: opened.Recording}
	err = checkKind(r.rec)
	if err == nil {
		r.takeHealthyPart()
		err = r.checkGentle()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return r, r.readProfile()
}

func checkKind(rec *results.Recording) error {
	switch plan := rec.Plan; {
	case plan.Simulated:
		return errors.New("the run is simulated, and would only give its own model back; name runs that \"cachedrill run\" made")
	case rec.End == nil:
		return errors.New("the run was killed or is still going, or its recording is cut short; run it again to its end")
	case rec.End.Stopped != "":
		return fmt.Errorf("the run was stopped early (%s); run it again to its end, at a load that it bears", rec.End.Stopped)
	case plan.Workers > 1:
		return errors.New("the run was shared by workers, so no one of them saw what was in flight; run it again from one process")
	case slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool { return w.ClosedLoop }):
		return errors.New("the run has a closed loop, which is as hard on the target as it can be; give each workload a rate")
	case !plan.Traced:
		return errors.New("the run was recorded without the times of single reads; run it again with this cachedrill")
	}
	return nil
}

// takeHealthyPart keeps the reads that ended before the first fault, and before the trace did.
func (r *run) takeHealthyPart() {
	r.reads, r.span = tracedReads(r.rec), min(r.rec.End.At, r.rec.Plan.Duration)
	if len(r.reads) >= results.MaxTraced {
		// Slow reads that were in flight as the trace ended are not in it.
		r.span, r.cut = min(r.span, r.reads[len(r.reads)-1].Sent-time.Second/2), "a run traces only its first "+units.Count(results.MaxTraced)+" reads"
	}
	faultAt := func(at time.Duration, name string) {
		if at < r.span {
			r.span, r.cut = at, "the fault "+name+" began then"
		}
	}
	for _, step := range r.rec.Plan.Steps {
		faultAt(step.Span.From, step.Name)
	}
	for _, step := range r.rec.Steps {
		faultAt(step.Began, step.Name)
	}
	r.reads = slices.DeleteFunc(r.reads, func(read results.TracedRead) bool { return r.cut != "" && read.Sent+read.Took >= r.span })
}

func tracedReads(rec *results.Recording) (reads []results.TracedRead) {
	for _, trace := range rec.Traces {
		trace.Each(func(read results.TracedRead) { reads = append(reads, read) })
	}
	slices.SortStableFunc(reads, func(a, b results.TracedRead) int { return cmp.Compare(a.Sent, b.Sent) })
	return reads
}

func (r *run) checkGentle() error {
	var n results.Counts
	for cell := range r.rec.CellList().All() {
		if cell.At+r.rec.Plan.Tick <= r.span && !r.rec.Plan.Workloads[cell.Workload].Writes {
			n.Add(cell.Counts)
		}
	}
	share := func(count int64) float64 { return ratio(float64(count), float64(n.Due)) }
	r.guessed = share(n.HitField) < 0.5
	switch failed := share(n.Errors() + n.Dropped + n.Degraded); {
	case r.span < minSpan && r.cut != "":
		return fmt.Errorf("only its first %s can be used, since %s; make a run of at least %s without faults, at under %s",
			units.Duration(max(r.span, 0)), r.cut, units.Duration(minSpan), units.Rate(results.MaxTraced/(minSpan+time.Second).Seconds()))
	case r.span < minSpan || len(r.reads) < minReads:
		return fmt.Errorf("%s in %s are too few to go by; make a run of 30s", units.Counted(len(r.reads), "read"), units.Duration(r.span))
	case failed > maxTrouble:
		return fmt.Errorf("%s of its reads failed or were degraded, so the target was not healthy; run it again at a lower --scale", units.Percent(failed))
	case share(n.Lost) > maxTrouble:
		return fmt.Errorf("the generator failed to send %s of its reads; run it again from a machine that is less busy", units.Percent(share(n.Lost)))
	}
	return nil
}

// readProfile needs none of the secrets that the profile refers to, since it connects to nothing.
func (r *run) readProfile() error {
	path := filepath.Join(r.dir, saved.ProfileFile)
	text, err := profile.Read(path)
	if err != nil {
		return err
	}
	document, err := yamldoc.Parse(path, text)
	if err != nil {
		return err
	}
	r.stated = map[string]string{}
	document.Walk(func(path, values []string) {
		if len(values) == 1 {
			r.stated[strings.Join(path, ".")] = values[0]
		}
	})
	own := document.Only(trafficKeys)
	err = yamldoc.Decode(own, &r.traffic)
	if err != nil {
		return own.Locate(err)
	}
	return r.traffic.fitToShop(r, path)
}

// statedNumber is 0 if the profile does not say.
func (r *run) statedNumber(path string) float64 {
	n, _ := strconv.ParseFloat(strings.ReplaceAll(r.stated[path], "_", ""), 64) // the run has checked its profile
	return max(n, 0)
}

// statedTime is 0 if the profile does not say.
func (r *run) statedTime(path string) float64 {
	d, _ := units.ParseDuration(r.stated[path]) // the run has checked its profile
	return d.Seconds()
}

func (r *run) checkAgainst(earlier []*run) error {
	for _, other := range earlier {
		own, _ := os.Stat(r.dir) // both were just read
		others, _ := os.Stat(other.dir)
		switch {
		case os.SameFile(own, others) || r.rec.Plan.Started.Equal(other.rec.Plan.Started) && slices.Equal(r.reads, other.reads):
			return fmt.Errorf("%s: it is the same run as %s; name each run once", r.dir, other.dir)
		case r.rec.Plan.Target != other.rec.Plan.Target:
			return fmt.Errorf("%s: it ran against %s, and %s against %s; name runs of one system", r.dir, r.rec.Plan.Target, other.dir, other.rec.Plan.Target)
		case !r.statesTheSame(other):
			return fmt.Errorf("%s: its profile describes another system or other pages than that of %s; name runs that differ only in their load", r.dir, other.dir)
		case r.traffic.describeKeys() != other.traffic.describeKeys():
			return fmt.Errorf("%s: its keys are %s, and those of %s are %s; name runs with the same keys", r.dir, r.traffic.describeKeys(), other.dir, other.traffic.describeKeys())
		}
	}
	return nil
}

// statesTheSame lets one profile say more than the other, but not something else.
func (r *run) statesTheSame(other *run) bool {
	for path, value := range r.stated {
		describes := strings.HasPrefix(path, "shop.") || slices.Contains(statedKeys, path) ||
			strings.HasPrefix(path, "target.reads.") && strings.HasSuffix(path, ".path")
		if describes && cmp.Or(other.stated[path], value) != value {
			return false
		}
	}
	return slices.Equal(r.rec.Plan.Defences, other.rec.Plan.Defences)
}

// statedKeys are what a profile can say of the system.
var statedKeys = []string{"cache.ttl", "cache.max_entries", "cache.shards", "database.connections", "database.query_time"}
