package fit

import (
	"math"
	"slices"
	"time"
)

const maxIntervals = 1200

// timeline cuts the log into intervals of whole seconds.
type timeline struct {
	width, length time.Duration
	intervals     int
}

func newTimeline(last time.Duration) timeline {
	length := max(last.Round(time.Second), time.Second)
	width := (length/maxIntervals + time.Second - 1).Truncate(time.Second)
	// A remainder joins the last interval, as a sliver would have a wild rate.
	return timeline{width: width, length: length, intervals: int(length / width)}
}

func (t timeline) series() []float64 { return make([]float64, t.intervals) }

func (t timeline) index(at time.Duration) int { return min(int(at/t.width), t.intervals-1) }

// start is when interval i begins, or the log's end for the one after the last.
func (t timeline) start(i int) time.Duration {
	if i >= t.intervals {
		return t.length
	}
	return time.Duration(i) * t.width
}

func (t timeline) seconds(s span) float64 { return (t.start(s.to) - t.start(s.from)).Seconds() }

// span is the intervals from one up to, and not including, another.
type span struct{ from, to int }

func (s span) of(series []float64) []float64 { return series[s.from:s.to] }

func sum(series []float64) (total float64) {
	for _, n := range series {
		total += n
	}
	return total
}

// bursts finds where counts, a part of all, is several times its usual level, both as a
// rate and as a share of the rest: a rise in all traffic is no burst, and neither is a lull in the rest.
// Counts were taken from one key in sampling.
func bursts(counts, all []float64, sampling float64) (found []span) {
	const (
		blocks = 10
		// The evidence is the log of the odds that the rate is rise times the usual.
		rise, enough = 5, 25
		minShare     = 0.005
	)
	if len(counts) < 3 {
		return nil
	}
	rest := func(s span) float64 { return max(sum(s.of(all))/sampling-sum(s.of(counts)), 1) }
	var rates, shares []float64
	n := min(blocks, len(counts))
	for i := range n {
		block := span{i * len(counts) / n, (i + 1) * len(counts) / n}
		count := sum(block.of(counts))
		count += 1 + 2*math.Sqrt(count) // a quiet block may be so by chance
		rates, shares = append(rates, count/float64(block.to-block.from)), append(shares, count/rest(block))
	}
	rate, share := slices.Min(rates), slices.Min(shares)

	var current span
	var evidence, best float64
	for i := 0; i <= len(counts); i++ {
		if i < len(counts) {
			usual := max(rate, share*rest(span{i, i + 1}), minShare*all[i]/sampling)
			evidence += counts[i]*math.Log(rise) - (rise-1)*usual
		}
		if evidence > best {
			best, current.to = evidence, i+1
		}
		if evidence <= max(0, best-2*enough) || i == len(counts) {
			if best >= enough {
				found = append(found, current)
			}
			current, evidence, best = span{i + 1, i + 1}, 0, 0
		}
	}
	return found
}

// excess is how far counts is, within the spans, above its share of the rest outside them.
func excess(counts, all []float64, spans []span) []float64 {
	count, total := sum(counts), sum(all)
	for _, s := range spans {
		count, total = count-sum(s.of(counts)), total-sum(s.of(all))
	}
	share := count / max(total-count, 1)
	extra := make([]float64, len(counts))
	for _, s := range spans {
		for i := s.from; i < s.to; i++ {
			extra[i] = max(0, counts[i]-share*max(all[i]-counts[i], 0))
		}
	}
	return extra
}
