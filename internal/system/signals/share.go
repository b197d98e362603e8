package signals

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// mostParts bounds a sample, which holds a total for each part.
const mostParts = 4096

// shares follows a counter that is split into parts, such as the nodes of a cache.
type shares struct {
	totals       map[string]float64
	busiest, all float64
}

// add takes each part's increase since the last reading.
func (s *shares) add(rises map[string]float64) (Reading, error) {
	if s.totals == nil {
		s.totals = map[string]float64{}
	}
	var most float64
	for _, part := range slices.Sorted(maps.Keys(rises)) {
		if _, known := s.totals[part]; !known && len(s.totals) == mostParts {
			return Reading{}, fmt.Errorf("the counter has over %d parts, too many to be a cache's nodes", mostParts)
		}
		s.totals[part] += rises[part]
		s.all += rises[part]
		most = max(most, rises[part])
	}
	s.busiest += most
	return Reading{Value: s.busiest, Of: s.all, Parts: maps.Clone(s.totals), Series: len(rises)}, nil
}

var labelSyntax = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

func (c Config) checkShare() error {
	switch {
	case c.ShareBy == "":
		return nil
	case !labelSyntax.MatchString(c.ShareBy):
		return problem.At("share_by", "%q is not a label's name; write the label that tells the shards apart, such as shard", c.ShareBy)
	case c.Counter == "" || c.Of != "" || c.Misses != "":
		return problem.At("share_by", "a share is one part of one counter; give counter, without gauge, of or misses")
	case c.Resolution > 0:
		return problem.At("resolution", "a share needs a counter that is always current; scrape the process that counts, and remove this key")
	}
	return nil
}

// byLabel splits a counter's series by one label. Those with the same value, as
// from several app servers, are one part.
type byLabel struct {
	label    string
	value    *regexp.Regexp
	counters map[string]*counter
	shares   shares
}

func newByLabel(label string) *byLabel {
	value := regexp.MustCompile(`(?:\{|", )` + regexp.QuoteMeta(label) + `=("(?:[^"\\]|\\.)*")`)
	return &byLabel{label: label, value: value, counters: map[string]*counter{}}
}

func (b *byLabel) add(series map[string]float64) (Reading, error) {
	groups := map[string]map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(series)) {
		found := b.value.FindStringSubmatch(name)
		if found == nil {
			return Reading{}, fmt.Errorf("%s has no label %s", name, b.label)
		}
		value, err := strconv.Unquote(found[1])
		if err != nil {
			return Reading{}, fmt.Errorf("the label %s of %s: %w", b.label, name, err)
		}
		part := b.label + " " + value
		if groups[part] == nil {
			groups[part] = map[string]float64{}
		}
		groups[part][name] = series[name]
	}
	rises := map[string]float64{}
	for _, part := range slices.Sorted(maps.Keys(groups)) {
		if b.counters[part] == nil {
			b.counters[part] = &counter{}
		}
		total, err := b.counters[part].add(groups[part], sum)
		if err != nil {
			return Reading{}, err
		}
		rises[part] = total - b.shares.totals[part]
	}
	return b.shares.add(rises)
}
