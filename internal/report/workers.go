package report

import (
	"fmt"
	"math"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// worker is one process of a run on many, with its use of its machine.
type worker struct {
	results.Worker
	usage    usage
	measured bool
}

// workers is empty for a run in one process.
func (r Run) workers() []worker {
	used := r.usageByWorker()
	return each(r.Recording.Crew(), func(w results.Worker) worker {
		u, measured := used[w.Index]
		return worker{w, u, measured}
	})
}

func (w worker) didItsShare() bool { return w.Finished && w.Problem == "" && !w.Late() }

const absentCause = "worker absent (estimated)"

// absentReads estimates, by workload, the planned reads of workers that were late or lost, of which
// nothing is on record. Shares are equal, so the others' reads say how many those were.
func (r Run) absentReads() []int64 {
	plan, absences := r.Recording.Plan, r.Recording.Absences()
	// A recording that breaks off has followers' reads from after their last stated progress.
	if len(absences) == 0 || r.Recording.End == nil {
		return nil
	}
	owed := make([]float64, len(plan.Workloads))
	for _, cell := range r.Recording.Cells {
		if w := plan.Workloads[cell.Workload]; w.Writes || w.ClosedLoop {
			continue
		}
		var absent float64
		for _, span := range absences {
			absent += float64(max(min(span.To, cell.At+plan.Tick)-max(span.From, cell.At), 0)) / float64(plan.Tick)
		}
		owed[cell.Workload] += float64(cell.Due) * absent / max(float64(plan.Workers)-absent, 1)
	}
	return each(owed, func(reads float64) int64 { return int64(math.Round(reads)) })
}

func megabytes[N int64 | uint64](bytes N) string { return units.Number(float64(bytes)/1e6) + " MB" }

// workerFacts sums the workers up. The doubts name any that fell short.
func (r Run) workerFacts() []string {
	workers := r.workers()
	if len(workers) == 0 || r.elapsed() == 0 {
		return nil
	}
	var done int
	var bytes int64
	var most usage
	for _, w := range workers {
		if w.didItsShare() {
			done++
		}
		bytes += w.Bytes
		most.cores, most.peakMemory = max(most.cores, w.usage.cores), max(most.peakMemory, w.usage.peakMemory)
	}
	did := "did their share"
	if end := r.Recording.End; end != nil && end.At < r.Recording.Plan.Duration {
		did = "ran until the stop at " + units.Moment(end.At)
	}
	facts := []string{fmt.Sprintf("%d of %d %s", done, len(workers), did)}
	if bytes > 0 {
		facts = append(facts, "clocks known to ±"+fineDuration(r.Recording.ClockUncertainty()), megabytes(bytes)+" sent to the leader")
	}
	if most.peakMemory > 0 {
		facts = append(facts, fmt.Sprintf("at most %.0f%% of a core and %s each", most.cores*100, megabytes(most.peakMemory)))
	}
	return facts
}

// fineDuration rounds up, since an uncertainty must not show as none.
func fineDuration(d time.Duration) string {
	return units.Duration((d + time.Microsecond - 1).Truncate(time.Microsecond))
}

type workerSummary struct {
	Index       int      `json:"index"`
	Name        string   `json:"name"`
	Finished    bool     `json:"finished"`
	Problem     string   `json:"problem,omitempty"`
	StartedLate float64  `json:"started_late"`
	Offset      float64  `json:"clock_offset"`
	Uncertainty float64  `json:"clock_uncertainty"`
	Sent        int64    `json:"sent"`
	Bytes       int64    `json:"bytes_to_leader"`
	CPUSeconds  *float64 `json:"cpu_seconds"`
	CPUCores    *float64 `json:"cpu_cores"`
	PeakMemory  *uint64  `json:"peak_memory_bytes"`
}

func summarizeWorker(w worker) workerSummary {
	return workerSummary{
		Index: w.Index, Name: w.Name, Finished: w.Finished, Problem: w.Problem, StartedLate: w.StartedLate.Seconds(),
		Offset: w.Offset.Seconds(), Uncertainty: w.Uncertainty.Seconds(), Sent: w.Sent, Bytes: w.Bytes,
		CPUSeconds: seconds(w.usage.cpu, w.measured), CPUCores: orNull(w.usage.cores, w.measured), PeakMemory: orNull(w.usage.peakMemory, w.measured),
	}
}
