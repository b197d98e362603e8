package export

import (
	"errors"
	"io"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/cachedrill/cachedrill/results"
)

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
	for _, cell := range rec.Cells {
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
		for _, cell := range cells {
			cell.Latency.Each(func(_, most time.Duration, n int64) { record(min(most, longest), n) })
			record(noReply, cell.Timeouts+cell.Dropped)
		}
		h.SetStartTimeMs(span.From.Milliseconds())
		h.SetEndTimeMs(span.To.Milliseconds())
		if err = errors.Join(err, log.OutputIntervalHistogram(h)); err != nil {
			break
		}
	}
	return err
}
