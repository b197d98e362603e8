package signals

import (
	"cmp"
	"slices"
	"time"
)

// seriesID names a series within one of a signal's selectors.
type seriesID struct {
	term int
	name string
}

// history has the raw samples of each series, oldest first.
type history map[seriesID][]point

// round has one scrape of every series. Prometheus spreads its targets over the
// interval, so their sum is not of one moment but of the time from one to another.
type round struct {
	from, to time.Duration
	values   map[seriesID]float64
}

// after returns the index of the first point after a moment.
func after(points []point, at time.Duration) int {
	i, _ := slices.BinarySearchFunc(points, at+1, func(p point, at time.Duration) int { return cmp.Compare(p.at, at) })
	return i
}

// roundAfter returns the first round that follows a moment. If some of the needed
// series have no sample by the deadline, it names them instead.
func (h history) roundAfter(at, deadline time.Duration, needed map[seriesID]bool) (r round, missing []string) {
	for id := range needed {
		if points := h[id][after(h[id], at):]; len(points) == 0 || points[0].at > deadline {
			missing = append(missing, id.name)
		} else {
			r.to = max(r.to, points[0].at)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return round{}, slices.Compact(missing)
	}
	r.from, r.values = r.to, map[seriesID]float64{}
	for id, points := range h {
		if i := after(points, r.to) - 1; i >= 0 && points[i].at > at {
			r.from, r.values[id] = min(r.from, points[i].at), points[i].value
		}
	}
	return r, nil
}

// scrapeInterval is the usual time between a series' latest samples, or 0 if it has only one.
func scrapeInterval(points []point) time.Duration {
	const considered, precision = 10, 10 * time.Millisecond
	var gaps []time.Duration
	for i := max(1, len(points)-considered); i < len(points); i++ {
		gaps = append(gaps, points[i].at-points[i-1].at)
	}
	if len(gaps) == 0 {
		return 0
	}
	slices.Sort(gaps)
	usual := gaps[(len(gaps)-1)/2]
	if whole := usual.Round(time.Second); (usual - whole).Abs() < usual/10 {
		return whole
	}
	return max(precision, usual.Round(precision))
}

// live returns the series that are still being scraped, and the longest of their intervals.
func (h history) live(now time.Duration) (live map[seriesID]bool, interval time.Duration) {
	live = map[seriesID]bool{}
	for id, points := range h {
		if own := scrapeInterval(points); own > 0 && now-points[len(points)-1].at <= 2*own+lateness {
			live[id], interval = true, max(interval, own)
		}
	}
	// A series with one sample so far goes by the others' interval.
	for id, points := range h {
		if len(points) == 1 && now-points[0].at <= interval {
			live[id] = true
		}
	}
	return live, interval
}

// newest is the time of the latest sample of any series.
func (h history) newest() time.Duration {
	var newest time.Duration
	for _, points := range h {
		newest = max(newest, points[len(points)-1].at)
	}
	return newest
}
