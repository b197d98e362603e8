// Package chaos checks the steps of a profile's chaos list.
package chaos

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// Step is an item of a profile's chaos list. Each field is the profile key of the same name, which profiles/schema.json describes.
type Step struct {
	Name    string         `yaml:"name"`
	Type    string         `yaml:"type"`
	At      time.Duration  `yaml:"at"`
	For     *time.Duration `yaml:"for"`
	Every   time.Duration  `yaml:"every"`
	Times   int            `yaml:"times"`
	Recover time.Duration  `yaml:"recover"`
	Lag     time.Duration  `yaml:"lag"`
	ShardOf string         `yaml:"shard_of"`
	Shard   *int           `yaml:"shard"`

	BlocksCommits bool `yaml:"blocks_commits"`
	Replica       *int `yaml:"replica"`

	Key     string   `yaml:"key"`
	Keys    []string `yaml:"keys"`
	Top     int64    `yaml:"top"`
	Read    string   `yaml:"read"`
	Pattern string   `yaml:"pattern"`
	Memory  Memory   `yaml:"memory"`
	Policy  string   `yaml:"policy"`

	QueryTime time.Duration     `yaml:"query_time"`
	Set       map[string]string `yaml:"set"`
	RollBack  bool              `yaml:"roll_back"`
	Network   `yaml:",inline"`

	Run            command.Line  `yaml:"run"`
	Undo           command.Line  `yaml:"undo"`
	Check          command.Line  `yaml:"check"`
	Timeout        time.Duration `yaml:"timeout"`
	Confirm        time.Duration `yaml:"confirm"`
	Observe        bool          `yaml:"observe"`
	RestartsItself bool          `yaml:"restarts_itself"`
}

// Busiest is a value for a step's Shard. It picks the shard that gets the most requests just before the step.
const Busiest = fault.Busiest

// Each is a value for a step's Shard. Each repetition then takes the next shard.
const Each = fault.Each

// Network holds the keys of a network step.
type Network struct {
	Toxic     string            `yaml:"toxic"`
	Latency   time.Duration     `yaml:"latency"`
	Jitter    time.Duration     `yaml:"jitter"`
	Bandwidth Bandwidth         `yaml:"bandwidth"`
	Toxiproxy string            `yaml:"toxiproxy"`
	Proxy     string            `yaml:"proxy"`
	Through   string            `yaml:"through"`
	TLS       *tlsconfig.Config `yaml:"tls"`
}

func (s Step) internal() fault.Step { return fault.ConvertSteps[fault.Step]([]Step{s})[0] }

// SetDefaults fills in what a profile may leave out.
func (s *Step) SetDefaults() {
	step := s.internal()
	step.SetDefaults()
	*s = fault.ConvertSteps[Step]([]fault.Step{step})[0]
}

// Validate checks the step by itself, for a run of the given duration.
func (s Step) Validate(duration time.Duration) error { return s.internal().Validate(duration) }

// Warnings says where a valid step may not do what its author meant.
func (s Step) Warnings() []string { return s.internal().Warnings() }

// Planned describes the step for the plan of a run of the given duration.
func (s Step) Planned(duration time.Duration) results.PlannedStep {
	return s.internal().Planned(duration)
}

// Commands lists the step's command lines by their keys.
func (s Step) Commands() map[string]command.Line { return s.internal().Commands() }

// Hosts lists the hosts that the step acts on, other than the profile's cache and
// database, and other than those in Through. env looks up ${env:NAME}.
func (s Step) Hosts(env func(name string) (string, error)) ([]string, error) {
	return s.internal().Hosts(env)
}

// Memory is a size, such as 64mb, or a share of the memory in use, such as 50%.
type Memory fault.Memory

// UnmarshalText reads a size or a percentage.
func (m *Memory) UnmarshalText(text []byte) error { return (*fault.Memory)(m).UnmarshalText(text) }

func (m Memory) String() string { return fault.Memory(m).String() }

// Bandwidth is in kilobytes (of 1,000 bytes) a second, as Toxiproxy counts it.
type Bandwidth int64

// UnmarshalText reads 100KB/s or 2MB/s.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	return (*fault.Bandwidth)(b).UnmarshalText(text)
}

func (b Bandwidth) String() string { return fault.Bandwidth(b).String() }
