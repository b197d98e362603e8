// Package fit describes the traffic in a log or on a dashboard, and writes a profile that imitates it.
package fit

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

const (
	// maxTracked is about how many keys are followed one by one; past it they are sampled.
	maxTracked = 200_000
	// untimedGap spaces the lines of a log that has no times.
	untimedGap = time.Millisecond
)

// Traffic describes a log. Times are seconds from its first read, and rates are per second.
type Traffic struct {
	Requests int64 `json:"requests"`
	// Keys counts the distinct keys, those that got a 404 included.
	Keys     int64   `json:"keys"`
	Exponent float64 `json:"exponent"`
	Skipped  int64   `json:"skipped"`

	// Sampling is n where one key in n was followed. Above 1, what depends on rare keys is an estimate.
	Sampling int64   `json:"sampling"`
	Timed    bool    `json:"timed"`
	Duration float64 `json:"duration"`
	// Unmatched counts the reads that the pattern gave no key; only Requests and Rates include them.
	Unmatched int64     `json:"unmatched"`
	Late      int64     `json:"late"`
	Interval  float64   `json:"interval"`
	Rates     []float64 `json:"rates"`

	Zipf      Zipf       `json:"zipf"`
	Hottest   []HotKey   `json:"hottest"`
	Surges    []Surge    `json:"surges"`
	Scans     []Scan     `json:"scans"`
	NotFound  NotFound   `json:"not_found"`
	HitRatios []HitRatio `json:"hit_ratios"`
	Skips     []Skip     `json:"skips"`
	// Pattern is a shape that most paths share, if none was given.
	Pattern string `json:"suggested_pattern,omitempty"`

	began    time.Time
	timeline timeline
	// steady and absent are the reads in each interval that are ordinary, and that got a 404.
	steady, absent []float64
	// ranked holds the followed keys that exist, most popular first.
	ranked       []*key
	pattern      string
	wholePaths   bool
	patternShare float64
}

// HotKey is one of the most read keys.
type HotKey struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
}

// NotFound describes the reads that got a 404.
type NotFound struct {
	Requests int64   `json:"requests"`
	Share    float64 `json:"share"`
	Keys     int64   `json:"keys"`
	// Repeated is the share of them that asked for a key which had got a 404 before.
	Repeated float64 `json:"repeated"`
	// Unknown is set if no status was found in a log of requests.
	Unknown bool `json:"unknown,omitempty"`
}

// Skip counts the lines that were left out for one reason.
type Skip struct {
	Reason    string `json:"reason"`
	Count     int64  `json:"count"`
	File      string `json:"file"`
	FirstLine int64  `json:"first_line"`
}

// Describe reads the logs once, so they may be pipes.
func Describe(config logs.Config) (*Traffic, error) { return describe(config, maxTracked) }

func describe(config logs.Config, tracked int) (*Traffic, error) {
	reader, err := logs.Open(config, 1)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	reads, err := newSpool()
	if err != nil {
		return nil, err
	}
	defer reads.discard()

	t := &Traffic{pattern: config.Pattern, Skips: []Skip{}}
	overview := newSurvey()
	var entry logs.Entry
	for reader.Next(&entry) {
		if t.Requests == 0 {
			t.began = entry.Time
		}
		r := read{at: entry.At, id: entry.ID, absent: entry.Status == http.StatusNotFound}
		if config.Pattern == "" && len(entry.Path) > 0 {
			r.id, t.wholePaths = withoutParameters(entry.Path), true
		}
		overview.add(r)
		reads.add(r)
		t.Requests++
	}
	if err := reader.Err(); err != nil {
		return nil, err
	}
	stats := reader.Stats()
	t.Timed, t.Late = stats.Timed, stats.Late
	for _, skip := range stats.Skipped {
		t.Skipped += skip.Count
		t.Skips = append(t.Skips, Skip(skip))
	}
	switch {
	case t.Requests == 0:
		return nil, fmt.Errorf("the log has no read to describe (lines skipped: %d); check the format, the time window and the filters", t.Skipped)
	case overview.keyed == 0:
		return nil, errors.New("the pattern matches none of the reads; leave it out to see the paths and a suggestion")
	}
	t.Unmatched = t.Requests - overview.keyed
	if !t.Timed {
		overview.last = time.Duration(t.Requests-1) * untimedGap
	}

	c := newKeyCounter(overview, tracked)
	err = reads.each(func(index int64, r read) {
		if !t.Timed {
			r.at = time.Duration(index) * untimedGap
		}
		c.add(r)
	})
	if err != nil {
		return nil, err
	}
	t.conclude(c)
	t.NotFound.Unknown = stats.NoStatus
	return t, nil
}

// withoutParameters also drops what follows a semicolon, where some servers keep a session's id.
func withoutParameters(path []byte) []byte {
	if end := bytes.IndexAny(path, "?;#"); end >= 0 {
		return path[:end]
	}
	return path
}
