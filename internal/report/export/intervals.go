// Package export hands a run's figures to other tools: as CSV, as an HdrHistogram log, and to Prometheus.
package export

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const maxIntervals = 1_000_000

// CheckInterval refuses a width that the recording cannot be cut into.
func CheckInterval(rec *results.Recording, width time.Duration) error {
	switch tick := rec.Plan.Tick; {
	case width <= 0 || width%tick != 0:
		return fmt.Errorf("the run was recorded in ticks of %s, which do not make intervals of %s; give a multiple of %[1]s", tick, width)
	case metric.LoadEnd(rec)/width > maxIntervals:
		return fmt.Errorf("%s makes over a million intervals; give a wider one", width)
	}
	return nil
}

// intervals yields each span of the load with the cells that were due in it. The last may be shorter.
func intervals(rec *results.Recording, width time.Duration) iter.Seq2[results.Span, metric.Cells] {
	return func(yield func(results.Span, metric.Cells) bool) {
		for from, end := time.Duration(0), metric.LoadEnd(rec); from < end; from += width {
			if !yield(results.Span{From: from, To: min(from+width, end)}, metric.CellsIn(rec.CellList(), results.Span{From: from, To: from + width})) {
				return
			}
		}
	}
}

// CSV writes a row for each interval of a width that CheckInterval accepts. A figure without evidence is an empty field.
func CSV(w io.Writer, rec *results.Recording, width time.Duration) error {
	header := strings.Fields("from to planned sent dropped errors timeouts hits degraded rate")
	// Pipelines may read columns by position, so two metrics have fixed places and any other comes last. degraded is a count.
	fixed := []*metric.Metric{metric.HitRatio, metric.ErrorRatio}
	columns := slices.Concat(fixed, slices.DeleteFunc(metric.Ordinary(), func(m *metric.Metric) bool {
		return slices.Contains(fixed, m) || m == metric.DegradedRatio
	}))
	selections := make([]metric.Selection, len(columns))
	for i, m := range columns {
		if all := m.Select(rec.Plan, metric.Filter{}); all.Reported(rec.CellList()) {
			selections[i] = all
		}
	}
	header = append(header, strings.Fields("hit_ratio error_ratio latency_p50 latency_p90 latency_p99 latency_p99_9 latency_max lag_max faults")...)
	// The prefixes keep users' names apart from these, and from the start of a field.
	for _, workload := range rec.Plan.Workloads {
		header = append(header, "sent:"+workload.Name)
	}
	readings := map[string]metric.Series{}
	for _, signal := range rec.Plan.Signals {
		header = append(header, "signal:"+signal.Name)
		readings[signal.Name], _ = metric.Split(rec, signal.Name)
	}
	for _, m := range columns[len(fixed):] {
		header = append(header, m.Name)
	}
	out := csv.NewWriter(w)
	_ = out.Write(header) // out.Error has it
	for span, cells := range intervals(rec, width) {
		row := requestFields(rec, span, cells, selections[:len(fixed)])
		for _, signal := range rec.Plan.Signals {
			row = append(row, number(signalFigure(signal, readings[signal.Name], span)))
		}
		for _, selected := range selections[len(fixed):] {
			row = append(row, number(selected.Value(cells, span.To-span.From)))
		}
		_ = out.Write(row) // out.Error has it
	}
	out.Flush()
	return errors.Join(out.Error(), rec.CellList().Err())
}

func requestFields(rec *results.Recording, span results.Span, cells metric.Cells, selections []metric.Selection) []string {
	var latency results.Distribution
	var lag time.Duration
	all, took, sent := metric.Total(cells), span.To-span.From, make([]int64, len(rec.Plan.Workloads))
	for cell := range cells.All() {
		latency.Add(cell.Latency)
		lag, sent[cell.Workload] = max(lag, cell.Lag.Max), sent[cell.Workload]+cell.Sent
	}
	row := []string{number(span.From.Seconds()), number(span.To.Seconds())}
	for _, n := range []int64{all.Due, all.Sent, all.Dropped + all.Lost, all.Errors(), all.Timeouts, all.Hits, all.Degraded} {
		row = append(row, strconv.FormatInt(n, 10))
	}
	row = append(row, number(float64(all.Sent)/took.Seconds()))
	for _, selected := range selections {
		row = append(row, number(selected.Value(cells, took)))
	}
	for _, p := range []float64{50, 90, 99, 99.9, 100} {
		field := ""
		if d, answered := metric.Percentile(&latency, metric.Unanswered(all), p); answered {
			field = number(d.Seconds())
		}
		row = append(row, field)
	}
	row = append(row, number(lag.Seconds()), escapeFormula(faultsIn(rec, span)))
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

// signalFigure is a gauge's mean, or the rise of a counter between the samples nearest the span's edges. It may be NaN.
func signalFigure(signal results.Signal, samples metric.Series, span results.Span) float64 {
	if signal.Kind == results.Gauge {
		within, sum := samples.Within(span), 0.0
		for sample := range within.All() {
			sum += sample.Value
		}
		return sum / float64(within.Len())
	}
	first, last, ok := samples.Edges(span)
	if !ok || signal.Resolution > span.To-span.From {
		return math.NaN()
	}
	return metric.Between(signal.Kind, first, last)
}

func number(n float64) string {
	if math.IsNaN(n) {
		return ""
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// escapeFormula keeps a spreadsheet from running text as a formula.
func escapeFormula(text string) string {
	if trimmed := strings.TrimSpace(text); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + text
	}
	return text
}

// noReply stands for a request that timed out or was dropped. Leaving those out would flatter the percentiles.
const noReply = time.Hour

// HdrLog writes latency in nanoseconds as an HdrHistogram interval log, for a width that CheckInterval accepts.
func HdrLog(w io.Writer, rec *results.Recording, width time.Duration) error {
	log := hdrhistogram.NewHistogramLogWriter(w)
	var started int64 // a simulation has no date
	if !rec.Plan.Started.IsZero() {
		started = rec.Plan.Started.UnixMilli()
	}
	err := errors.Join(log.OutputLogFormatVersion(),
		log.OutputComment("Latency in nanoseconds, from when a request was due. One without a reply is given as an hour."),
		log.OutputStartTime(started), log.OutputBaseTime(started), log.OutputLegend())
	var longest time.Duration
	for cell := range rec.CellList().All() {
		longest = max(longest, cell.Latency.Max)
	}
	// One digit more than the recording has, so that its buckets stay apart.
	h := hdrhistogram.New(1, noReply.Nanoseconds(), 3)
	record := func(d time.Duration, n int64) {
		if n > 0 {
			err = errors.Join(err, h.RecordValues(min(d, noReply).Nanoseconds(), n))
		}
	}
	for span, cells := range intervals(rec, width) {
		h.Reset()
		for cell := range cells.All() {
			cell.Latency.Each(func(_, most time.Duration, n int64) { record(min(most, longest), n) })
			record(noReply, metric.Unanswered(cell.Counts))
		}
		h.SetStartTimeMs(span.From.Milliseconds())
		h.SetEndTimeMs(span.To.Milliseconds())
		if err = errors.Join(err, log.OutputIntervalHistogram(h)); err != nil {
			break
		}
	}
	return errors.Join(err, rec.CellList().Err())
}
