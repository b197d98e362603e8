package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// load sums a recording's cells.
type load struct {
	results.Counts
	latency, service, lag timing
	// byWorkload follows Plan.Workloads.
	byWorkload []workloadLoad
	// rate is the requests sent per second.
	rate float64
}

type workloadLoad struct {
	results.Workload
	results.Counts
	// rate is the requests sent per second of the workload's own time.
	rate float64
}

func sumLoad(rec *results.Recording, elapsed time.Duration) *load {
	plan := rec.Plan
	l := &load{byWorkload: make([]workloadLoad, len(plan.Workloads))}
	busyUntil := make([]time.Duration, len(plan.Workloads))
	for cell := range rec.CellList().All() {
		l.Add(cell.Counts)
		l.byWorkload[cell.Workload].Add(cell.Counts)
		busyUntil[cell.Workload] = cell.At + plan.Tick
		l.latency.Add(cell.Latency)
		l.service.Add(cell.Service)
		l.lag.Add(cell.Lag)
	}
	for workload, unsent := range absentReads(rec) {
		if unsent > 0 {
			lost := results.Counts{Due: unsent, Lost: unsent, Causes: map[string]int64{absentCause: unsent}}
			l.Add(lost)
			l.byWorkload[workload].Add(lost)
		}
	}
	l.latency.unanswered, l.service.unanswered = metric.Unanswered(l.Counts), l.Timeouts
	l.rate = perSecond(l.Sent, elapsed)
	for i, planned := range plan.Workloads {
		to := min(planned.Span.To, elapsed)
		if planned.ClosedLoop {
			// A closed-loop scan can be done long before its span ends.
			to = min(to, busyUntil[i])
		}
		w := &l.byWorkload[i]
		w.Workload, w.rate = planned, perSecond(w.Sent, to-planned.Span.From)
	}
	return l
}

const absentCause = "worker absent (estimated)"

// absentReads estimates, by workload, the reads that late or lost workers should have sent. The recording
// has nothing on those, but workers get equal shares: if two of three sent 20 in a tick, the third owed 10.
func absentReads(rec *results.Recording) []int64 {
	plan, absences := rec.Plan, rec.Absences()
	// In a recording that breaks off, every follower seems absent at the end, although its reads are there.
	if len(absences) == 0 || rec.End == nil {
		return nil
	}
	unsent := make([]float64, len(plan.Workloads))
	for cell := range rec.CellList().All() {
		if w := plan.Workloads[cell.Workload]; w.Writes || w.ClosedLoop {
			continue
		}
		var absent float64
		for _, span := range absences {
			absent += float64(max(min(span.To, cell.At+plan.Tick)-max(span.From, cell.At), 0)) / float64(plan.Tick)
		}
		unsent[cell.Workload] += float64(cell.Due) * absent / max(float64(plan.Workers)-absent, 1)
	}
	return each(unsent, func(reads float64) int64 { return int64(math.Round(reads)) })
}

func perSecond(n int64, in time.Duration) float64 {
	if in <= 0 {
		return 0
	}
	return float64(n) / in.Seconds()
}

// timing is the durations of the requests that got a reply, and the number that got none.
type timing struct {
	results.Distribution
	unanswered int64
}

// at returns the p-th percentile, or false if that request got no reply or there is none.
func (t *timing) at(p float64) (time.Duration, bool) {
	return metric.Percentile(&t.Distribution, t.unanswered, p)
}

func (t *timing) text(p float64) string {
	if d, answered := t.at(p); answered {
		return units.Duration(d)
	}
	return "no reply"
}

func percentileName(p float64) string {
	if p == 100 {
		return "max"
	}
	return fmt.Sprint("p", p)
}

// failure is a reason why requests failed or were not sent.
type failure struct {
	name  string
	count int64
}

func (f failure) String() string { return units.Count(f.count) + " × " + f.name }

// failures returns the n commonest, and counts the requests of all the others.
func (l *load) failures(n int) (commonest []failure, others int64) {
	counts := map[string]int64{}
	maps.Copy(counts, l.Causes)
	counts["timeout"] += l.Timeouts
	counts["max_in_flight reached"] += l.Dropped
	var all []failure
	for name, count := range counts {
		if count > 0 {
			all = append(all, failure{name, count})
		}
	}
	slices.SortFunc(all, func(a, b failure) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.name, b.name)) })
	n = min(n, len(all))
	for _, f := range all[n:] {
		others += f.count
	}
	return all[:n], others
}

// closedLoops has a line for each such workload, with the given words between its name and its rate.
func (l *load) closedLoops(reached string) (lines []string) {
	for _, w := range l.byWorkload {
		if w.ClosedLoop {
			lines = append(lines, fmt.Sprintf("%s %s %s, and slows down when the target does", w.Name, reached, units.Rate(w.rate)))
		}
	}
	return lines
}

// writeCounts sums up a run's writes, and the reads that checked on them.
type writeCounts struct {
	byOutcome map[results.WriteOutcome]int
	// unsent are among the refused, though the target never got them.
	unsent int
	// readBacks followed their own write. audited counts the keys that were read from the store after the run.
	readBacks int64
	audited   int
}

func countWrites(rec *results.Recording) writeCounts {
	counts := writeCounts{byOutcome: map[results.WriteOutcome]int{}}
	for _, write := range rec.Writes {
		counts.byOutcome[write.Outcome]++
		if write.Unsent {
			counts.unsent++
		}
		if write.ReadBack != nil {
			counts.readBacks++
		}
	}
	audited := map[string]bool{}
	for _, audit := range rec.Audits {
		audited[audit.Key] = true
	}
	counts.audited = len(audited)
	return counts
}

func (w writeCounts) any() bool { return len(w.byOutcome) > 0 }

func (w writeCounts) outcomes() string {
	return join(", ", units.Count(w.byOutcome[results.Acknowledged])+" acknowledged",
		ifAny(w.byOutcome[results.Refused]-w.unsent, "refused"), ifAny(w.unsent, "not sent"), ifAny(w.byOutcome[results.Uncertain], "uncertain"))
}

func (w writeCounts) outcomesAndChecks() string {
	return join(", ", w.outcomes(), ifAny(w.readBacks, "read back"), ifAny(w.audited, "checked in the store"))
}

// sideReads counts the reads that were sent only to observe written keys.
func sideReads(end results.End) string {
	text := units.Counted(end.ClosingReads, "closing read")
	if end.PrimingReads > 0 {
		text = units.Counted(end.PrimingReads, "priming read") + ", " + text
	}
	if end.Restore != nil && end.Restore.Reads > 0 {
		text += ", " + units.Counted(end.Restore.Reads, "read") + " around writes"
	}
	return text
}

// usage is the generator's use of the machine.
type usage struct {
	// measured is false if there is no sample from after the load began.
	measured bool
	cpu      time.Duration
	// cores is the mean number of cores in use.
	cores      float64
	peakMemory uint64
}

func (u usage) coreShare() string { return fmt.Sprintf("%.0f%% of a core", u.cores*100) }

// worker is one process of a run on many, with its use of its machine.
type worker struct {
	results.Worker
	usage usage
}

// measureWorkers returns the workers, if the run had any, and the usage of all its processes together.
func measureWorkers(rec *results.Recording) (workers []worker, total usage) {
	used, peaks := map[int]usage{}, map[int]uint64{}
	for sample := range rec.UsageList().All() {
		peaks[sample.Worker] = max(peaks[sample.Worker], sample.Memory)
		if sample.At > 0 {
			used[sample.Worker] = usage{true, sample.CPU, sample.CPU.Seconds() / sample.At.Seconds(), peaks[sample.Worker]}
		}
	}
	for _, index := range slices.Sorted(maps.Keys(used)) {
		u := used[index]
		total = usage{true, total.cpu + u.cpu, total.cores + u.cores, total.peakMemory + u.peakMemory}
	}
	return each(rec.Crew(), func(w results.Worker) worker { return worker{w, used[w.Index]} }), total
}

// workerFacts sums the workers up. The doubts name any that fell short.
func (v *View) workerFacts() []string {
	if len(v.workers) == 0 || v.End.At == 0 {
		return nil
	}
	var done int
	var bytes int64
	var peak usage
	for _, w := range v.workers {
		if w.Finished && w.Problem == "" && !w.Late() {
			done++
		}
		bytes += w.Bytes
		peak.cores, peak.peakMemory = max(peak.cores, w.usage.cores), max(peak.peakMemory, w.usage.peakMemory)
	}
	did := "did their share"
	if end := v.Recording.End; end != nil && end.At < v.Recording.Plan.Duration {
		did = "ran until the stop at " + units.Moment(end.At)
	}
	facts := []string{fmt.Sprintf("%d of %d %s", done, len(v.workers), did)}
	if bytes > 0 {
		facts = append(facts, "clocks known to ±"+fineDuration(v.Recording.ClockUncertainty()), megabytes(bytes)+" sent to the leader")
	}
	if peak.peakMemory > 0 {
		facts = append(facts, "at most "+peak.coreShare()+" and "+megabytes(peak.peakMemory)+" each")
	}
	return facts
}

func megabytes[N int64 | uint64](bytes N) string { return units.Number(float64(bytes)/1e6) + " MB" }

// fineDuration rounds up, since an uncertainty must not show as none.
func fineDuration(d time.Duration) string {
	return units.Duration((d + time.Microsecond - 1).Truncate(time.Microsecond))
}

// Totals lists the figures of the load, the writes and the generator.
func (v *View) Totals() []facts.Fact {
	l := v.load
	var totals []facts.Fact
	add := func(subject string, lines ...string) {
		for _, line := range lines {
			totals = append(totals, facts.Fact{Subject: subject, Text: line})
		}
	}
	add("Planned", units.Count(l.Due))
	add("Sent", fmt.Sprintf("%s (%s)", units.Count(l.Sent), units.Rate(l.rate)))
	add("Errors", units.Count(l.Errors()))
	add("Dropped", join(", ", units.Count(l.Dropped+l.Lost), ifAny(l.Lost, "lost by the generator")))
	if l.Late > 0 {
		add("Sent over 1s late", units.Count(l.Late))
	}
	add("Closed loop", l.closedLoops("reached")...)
	if v.writes.any() {
		add("Writes", v.writes.outcomesAndChecks()+", "+sideReads(v.End))
	}
	add("Restore", v.restoreLines()...)
	if v.usage.measured {
		add("Generator", v.usage.coreShare()+", "+megabytes(v.usage.peakMemory)+" at peak")
	}
	if workers := v.workerFacts(); workers != nil {
		add("Workers", join(", ", workers...))
	}
	return totals
}

// Failures counts the requests that failed or were not sent, for the n commonest reasons.
func (v *View) Failures(n int) []facts.Fact {
	commonest, _ := v.load.failures(n)
	return each(commonest, func(f failure) facts.Fact { return facts.Fact{Subject: f.name, Text: units.Count(f.count)} })
}

// Percentiles is a table with a heading row and a heading column. It is empty if no request was sent.
func (v *View) Percentiles() [][]string {
	l := v.load
	if l.Sent == 0 {
		return nil
	}
	rows := [][]string{{"", "Latency", "Service", "Send lag"}}
	for _, p := range []float64{50, 75, 90, 95, 99, 99.9, 99.99, 100} {
		rows = append(rows, []string{percentileName(p), l.latency.text(p), l.service.text(p), l.lag.text(p)})
	}
	return rows
}
