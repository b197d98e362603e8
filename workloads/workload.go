// Package workloads decides which request is due when.
//
// It reads no clock and sends nothing. A workload's requests follow from its
// settings, its name, the run's seed and any log, so a run can be repeated exactly.
package workloads

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

// Type says which keys a workload asks for.
type Type string

// The types of workload.
const (
	Zipf        Type = "zipf"
	HotKey      Type = "hot-key"
	Enumeration Type = "enumeration"
	Scan        Type = "scan"
	Replay      Type = "replay"
	Write       Type = "write"
)

// Arrivals says how requests are spaced.
type Arrivals string

// The ways to space requests.
const (
	Poisson Arrivals = "poisson"
	Even    Arrivals = "even"
)

// Workload is one item of a profile's workloads. Its other methods expect that Validate accepted it.
type Workload struct {
	Name string        `yaml:"name" required:"true" doc:"What assertions, overrides and reports call this workload."`
	Type Type          `yaml:"type" required:"true" enum:"zipf,hot-key,enumeration,scan,replay,write" doc:"Which keys it asks for."`
	At   time.Duration `yaml:"at" doc:"When it starts. Default 0s."`
	For  time.Duration `yaml:"for" doc:"How long it lasts. Default: to the end of the run. Writes without a rate are spread over this time."`

	Every time.Duration `yaml:"every" for:"write" doc:"Repeats the writes this long after each start. Default: no repetition."`
	Times int           `yaml:"times" for:"write" doc:"With every, how often the writes happen in all. Default: as often as fits into the run."`

	Rate        Rate     `yaml:"rate" doc:"Requests per /s, /m or /h, or max for a closed loop. Stages ramp from here. Default 0/s; a write without a rate writes each key once."`
	Stages      []Stage  `yaml:"stages" doc:"Linear ramps, one after another. The last rate then holds."`
	Arrivals    Arrivals `yaml:"arrivals" enum:"poisson,even,bursts" doc:"How requests are spaced. Default poisson."`
	Connections int      `yaml:"connections" for:"zipf,hot-key,enumeration,scan,replay" doc:"How many requests a closed loop keeps in flight. Only with rate: max."`

	Read  string `yaml:"read" for:"zipf,hot-key,enumeration,scan,replay" doc:"The read route. May be left out if there is only one."`
	Write string `yaml:"write" for:"write" doc:"The write route. May be left out if there is only one."`

	ReadBack string `yaml:"read_back" for:"write" doc:"A read route to send as soon as each write is acknowledged, for missed_own_writes. It may use ${version} and ${value}. Default: none."`

	Client    string `yaml:"client" doc:"Who sends the requests, for ${client} in a route. 429 is a right answer to a named client that asks for absent keys. Default: empty."`
	Malformed []Flaw `yaml:"malformed" for:"enumeration" enum:"length,alphabet,namespace,range,future" doc:"Give each id one of these flaws, in turn; 400, 404 and 422 are then right answers. Default: well-formed ids."`

	Personas []string            `yaml:"personas" doc:"Each request is sent as one of these personas, drawn evenly. Default: as none."`
	Query    map[string][]string `yaml:"query" for:"zipf,hot-key,enumeration,scan,replay" doc:"Parameters added to each request, each drawn from a list of values that may hold ${random} and ${id}. An empty value leaves the parameter out."`

	Exponent float64  `yaml:"exponent" for:"zipf" doc:"The skew: the key of rank n is read in proportion to 1/n^exponent, so 0 is uniform. Default 1. Keys with weights are read by those instead."`
	Pattern  string   `yaml:"pattern" for:"enumeration,replay" doc:"For a replay, where the id is in a logged path or key, such as /products/${id}; default: the route's path. For an enumeration, what the ids look like: digits, uuid or a regular expression. Default: like the keys, if they are numbered, branded, all digits or all UUIDs."`
	Key      string   `yaml:"key" for:"hot-key,write" doc:"The id of the one key to use."`
	Keys     []string `yaml:"keys" for:"hot-key,write" doc:"The ids of several keys, used equally."`
	Absent   bool     `yaml:"absent" for:"hot-key,write" doc:"The named keys do not exist before the run: 404 is the right answer, until a write creates them. Default false."`
	Repeat   bool     `yaml:"repeat" for:"scan" doc:"Start again after the last key. Default false."`
	Top      int64    `yaml:"top" for:"write" doc:"Write this many of the most popular keys."`
	Sample   int64    `yaml:"sample" for:"write" doc:"Write this many keys, drawn evenly from all keys by the seed."`

	Log   logs.Config `yaml:",inline"`
	Speed float64     `yaml:"speed" for:"replay" doc:"How many seconds of the log pass in one of the run. Default 1."`
	// survey is set by ReadLog.
	survey *survey
}

// Stage ramps linearly from the rate before it.
type Stage struct {
	Rate Rate          `yaml:"rate" required:"true" doc:"The rate at the end of the stage."`
	Over time.Duration `yaml:"over" required:"true" doc:"How long the ramp takes; 0s is a jump."`
}

// SetDefaults fills in what a profile may leave out.
func (w *Workload) SetDefaults() {
	w.Arrivals = Poisson
	w.Exponent, w.Speed = 1, 1
}

// Writes reports whether the requests go to a write route.
func (w Workload) Writes() bool { return w.Type == Write }

// AsksForAbsent reports whether the keys asked for do not exist.
func (w Workload) AsksForAbsent() bool {
	return w.Type == Enumeration || (w.Type == HotKey || w.Writes()) && w.Absent
}

// ClosedLoop reports whether each request follows a reply instead of a schedule.
func (w Workload) ClosedLoop() bool { return w.Rate == closedLoop }

// named returns the ids given by key or keys.
func (w Workload) named() []string {
	if w.Key != "" {
		return []string{w.Key}
	}
	return w.Keys
}

// Rate is a number of requests per second. Positive infinity, written "max", is a closed loop.
type Rate float64

// MaxRate is the highest rate that a workload may state.
const MaxRate = 5_000_000

var closedLoop = Rate(math.Inf(1))

// UnmarshalText reads 500/s, 30/m, 2/h or max.
func (r *Rate) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "max") {
		*r = closedLoop
		return nil
	}
	perSecond, err := units.ParseRate(string(text))
	if err != nil {
		return err
	}
	*r = Rate(perSecond)
	return nil
}

// MarshalText writes text that UnmarshalText reads back as exactly the same rate.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// String uses the shortest unit in which the rate is a whole number, if there is one.
func (r Rate) String() string {
	if r == closedLoop {
		return "max"
	}
	for _, unit := range []struct {
		suffix  string
		seconds float64
	}{{"/s", 1}, {"/m", 60}, {"/h", 3600}} {
		if whole := math.Round(float64(r) * unit.seconds); whole/unit.seconds == float64(r) {
			return strconv.FormatFloat(whole, 'f', 0, 64) + unit.suffix
		}
	}
	return strconv.FormatFloat(float64(r), 'f', -1, 64) + "/s"
}
