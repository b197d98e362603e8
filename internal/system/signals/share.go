package signals

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// maxParts bounds a sample, which holds a total for each part.
const maxParts = 4096

// shares follows a counter that is split into parts, such as the nodes of a cache.
type shares struct {
	totals       map[string]float64
	busiest, all float64
}

// add takes each part's increase since the last reading.
func (s *shares) add(increases map[string]float64) (Reading, error) {
	if s.totals == nil {
		s.totals = map[string]float64{}
	}
	var largest float64
	for _, part := range slices.Sorted(maps.Keys(increases)) {
		if _, known := s.totals[part]; !known && len(s.totals) == maxParts {
			return Reading{}, fmt.Errorf("the counter has over %d parts, too many to be a cache's nodes", maxParts)
		}
		s.totals[part] += increases[part]
		s.all += increases[part]
		largest = max(largest, increases[part])
	}
	s.busiest += largest
	return Reading{Value: s.busiest, Of: s.all, Parts: maps.Clone(s.totals), Series: len(increases)}, nil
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
	increases := map[string]float64{}
	for _, part := range slices.Sorted(maps.Keys(groups)) {
		if b.counters[part] == nil {
			b.counters[part] = &counter{}
		}
		total, err := b.counters[part].add(groups[part], sum)
		if err != nil {
			return Reading{}, err
		}
		increases[part] = total - b.shares.totals[part]
	}
	return b.shares.add(increases)
}

// ShardShare is the signal that a profile gets from naming its cache and bounding shard_share.
var ShardShare = results.Signal{Name: metric.ShardShare.Name, Kind: results.Ratio, Source: "the commands that each cache node counts"}

// nodeLoad is what a node has done since it started.
type nodeLoad struct{ commands, lookups float64 }

type nodeShare struct {
	ask    func() (driver.NodeStats, error)
	last   map[string]nodeLoad
	shares shares
}

// NewShardShare returns the Source of ShardShare.
func NewShardShare(systems Systems) Source { return &nodeShare{ask: systems.Info} }

// Read needs every node: without the busiest, the others look evenly loaded.
func (n *nodeShare) Read() (Reading, error) {
	nodes, err := n.ask()
	if err != nil {
		return Reading{}, err
	}
	current, increases, joined := map[string]nodeLoad{}, map[string]float64{}, ""
	for _, address := range slices.Sorted(maps.Keys(nodes)) {
		now, counted := loadOf(nodes[address])
		if !counted {
			return Reading{}, fmt.Errorf("the statistics of %s do not count commands", address)
		}
		before, known := n.last[address]
		if !known {
			before, joined = now, address
		}
		// A replica also runs its primary's writes, which have been counted there.
		from, to := before.commands, now.commands
		if nodes[address]["role"] == "slave" {
			from, to = before.lookups, now.lookups
		}
		if to < from {
			from = 0
		}
		current[address], increases["node "+address] = now, to-from
	}
	first := n.last == nil
	n.last = current
	reading, err := n.shares.add(increases)
	if joined != "" && !first {
		return Reading{}, fmt.Errorf("%s has joined the cache, and what it did until now is unknown", joined)
	}
	return reading, err
}

func loadOf(fields map[string]string) (w nodeLoad, counted bool) {
	number := func(field string) float64 {
		n, _ := strconv.ParseUint(fields[field], 10, 64) // a field that is missing counts nothing
		return float64(n)
	}
	_, counted = fields[driver.RequestsField]
	w.commands = number(driver.RequestsField)
	w.lookups = number("keyspace_hits") + number("keyspace_misses")
	return w, counted
}

func (*nodeShare) Close() {}
