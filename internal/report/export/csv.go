package export

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// CSV writes a row for each interval of a width that CheckInterval accepts. A figure without evidence is an empty field.
func CSV(w io.Writer, rec *results.Recording, width time.Duration) error {
	header := strings.Fields(`from to planned sent dropped errors timeouts hits degraded rate hit_ratio error_ratio
		latency_p50 latency_p90 latency_p99 latency_p99_9 latency_max lag_max faults`)
	// The prefixes keep users' names apart from these, and from the start of a field.
	for _, workload := range rec.Plan.Workloads {
		header = append(header, "sent:"+workload.Name)
	}
	readings := map[string][]results.Sample{}
	for _, signal := range rec.Plan.Signals {
		header = append(header, "signal:"+signal.Name)
		readings[signal.Name] = slices.DeleteFunc(slices.Clone(rec.Samples[signal.Name]), func(s results.Sample) bool { return s.Problem != "" })
	}
	out := csv.NewWriter(w)
	_ = out.Write(header) // out.Error has it
	for span, cells := range intervals(rec, width) {
		row := requestFields(rec, span, cells)
		for _, signal := range rec.Plan.Signals {
			row = append(row, signalField(signal, readings[signal.Name], span))
		}
		_ = out.Write(row) // out.Error has it
	}
	out.Flush()
	return out.Error()
}

func requestFields(rec *results.Recording, span results.Span, cells []results.Cell) []string {
	var all, cacheable results.Counts
	var latency results.Distribution
	var lag time.Duration
	sent := make([]int64, len(rec.Plan.Workloads))
	for _, cell := range cells {
		all.Add(cell.Counts)
		latency.Add(cell.Latency)
		lag, sent[cell.Workload] = max(lag, cell.Lag.Max), sent[cell.Workload]+cell.Sent
		w := rec.Plan.Workloads[cell.Workload]
		if !w.Writes && !w.Absent && slices.ContainsFunc(rec.Plan.Reads, func(r results.ReadRoute) bool { return r.Name == w.Route && r.Hit }) {
			cacheable.Add(cell.Counts)
		}
	}
	if cacheable.HitField == 0 {
		cacheable.Due = 0 // no reply said whether it was a hit
	}
	row := []string{number(span.From.Seconds()), number(span.To.Seconds())}
	for _, n := range []int64{all.Due, all.Sent, all.Dropped + all.Lost, all.Errors(), all.Timeouts, all.Hits, all.Degraded} {
		row = append(row, strconv.FormatInt(n, 10))
	}
	row = append(row, quotient(float64(all.Sent), (span.To-span.From).Seconds()),
		quotient(float64(cacheable.Hits), float64(cacheable.Due)), quotient(float64(all.Errors()+all.Dropped), float64(all.Due)))
	for _, p := range []float64{50, 90, 99, 99.9, 100} {
		field := ""
		if rank := results.NearestRank(p, latency.Count()+all.Timeouts+all.Dropped); rank <= latency.Count() {
			_, most := latency.Rank(rank)
			field = number(most.Seconds())
		}
		row = append(row, field)
	}
	row = append(row, number(lag.Seconds()), inert(faultsIn(rec, span)))
	for _, n := range sent {
		row = append(row, strconv.FormatInt(n, 10))
	}
	return row
}

func faultsIn(rec *results.Recording, span results.Span) string {
	var names []string
	for _, step := range rec.Steps {
		if step.Began < span.To && (!step.Undone || step.UndoneAt > span.From || step.Began >= span.From) {
			names = append(names, step.Name)
		}
	}
	return strings.Join(names, " ")
}

// signalField is a gauge's mean, or the rise of a counter between the samples nearest the span's edges.
func signalField(signal results.Signal, samples []results.Sample, span results.Span) string {
	from := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(samples, at, func(s results.Sample, at time.Duration) int { return cmp.Compare(s.At, at) })
		return i
	}
	if signal.Kind == results.Gauge {
		within, sum := samples[from(span.From):from(span.To)], 0.0
		for _, sample := range within {
			sum += sample.Value
		}
		return quotient(sum, float64(len(within)))
	}
	width := span.To - span.From
	if len(samples) == 0 || signal.Resolution > width {
		return ""
	}
	nearest := func(at time.Duration) (results.Sample, bool) {
		i := from(at)
		if i == len(samples) || i > 0 && at-samples[i-1].At < samples[i].At-at {
			i--
		}
		return samples[i], (samples[i].At - at).Abs() <= width/2
	}
	first, begins := nearest(span.From)
	last, ends := nearest(span.To)
	switch {
	case !begins || !ends:
		return ""
	case signal.Kind == results.Ratio:
		return quotient(last.Value-first.Value, last.Of-first.Of)
	}
	return quotient(last.Value-first.Value, (last.At - first.At).Seconds())
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func quotient(part, whole float64) string {
	if whole <= 0 {
		return ""
	}
	return number(part / whole)
}

// inert keeps a spreadsheet from running text as a formula.
func inert(text string) string {
	if trimmed := strings.TrimSpace(text); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + text
	}
	return text
}
