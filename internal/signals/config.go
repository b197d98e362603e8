// Package signals samples numbers that the system under test keeps about itself.
package signals

import (
	"cmp"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/results"
)

// Source gives the current reading of one signal. One task at a time uses it.
type Source interface {
	Read() (Reading, error)
	Close()
}

// Reading is a gauge's value, or a counter's total with its resets added in.
type Reading struct {
	Value float64
	// Of is the total of a ratio's second counter.
	Of float64
}

// Config is one entry of a profile's signals block.
type Config struct {
	Scrape  string            `yaml:"scrape" required:"true" doc:"The URL of a Prometheus text endpoint."`
	Headers map[string]string `yaml:"headers" doc:"Headers for the endpoint."`
	Counter string            `yaml:"counter" doc:"A selector, such as db_requests_total{pool=\"replica\"}. Matching series are summed and judged per second."`
	Gauge   string            `yaml:"gauge" doc:"A selector whose matching series are summed and judged as they are."`
}

// Env looks up ${env:NAME}.
type Env = func(name string) (string, error)

// Validate checks the entry without any lookup or connection.
func (c Config) Validate(env Env) error {
	if (c.Counter == "") == (c.Gauge == "") {
		return problem.At("", "it must name one series; give exactly one of counter and gauge")
	}
	_, err := newScraper(c, env)
	return err
}

// Planned describes the signal for a recording.
func (c Config) Planned(name string) results.Signal {
	return results.Signal{Name: name, Kind: c.kind(), Source: cmp.Or(c.Counter, c.Gauge)}
}

func (c Config) kind() results.SignalKind {
	if c.Gauge != "" {
		return results.Gauge
	}
	return results.Counter
}

// Hosts lists the hosts that Open's source contacts.
func (c Config) Hosts(env Env) ([]string, error) {
	s, err := newScraper(c, env)
	if err != nil {
		return nil, err
	}
	return []string{s.request.URL.Hostname()}, nil
}

// Open returns the signal's source. It connects on the first Read.
func (c Config) Open(env Env) (Source, error) {
	s, err := newScraper(c, env)
	if err != nil {
		return nil, err
	}
	if c.kind() == results.Gauge {
		return gauge{s}, nil
	}
	return NewCounter(s), nil
}
