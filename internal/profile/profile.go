// Package profile is the profile format with all its keys, and what a run derives from them.
// The top-level package of the same name shows other programs a part of it.
package profile

import (
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Version is the newest profile format that this cachedrill reads.
const Version = 1

// Profile is a checked profile, with its overrides applied.
type Profile struct {
	Version     int           `yaml:"version" doc:"The profile format. Default 1."`
	Name        string        `yaml:"name" doc:"What reports and the run's folder call it. Default: the file's name."`
	Description string        `yaml:"description" doc:"One line on what the profile tries."`
	Seed        uint64        `yaml:"seed" doc:"Fixes every random draw. Default 1."`
	Duration    time.Duration `yaml:"duration" required:"true" doc:"How long the load lasts, such as 60s."`

	Shop        *shop.Config `yaml:"shop" doc:"Runs against the reference shop, in place of target, cache, database and signals."`
	Connections `yaml:",inline"`
	Keys        *workloads.Keys `yaml:"keys" doc:"The keys that exist, most popular first. With a replay, the default is the ids in its log."`

	Personas target.Personas `yaml:"personas" doc:"Kinds of visitor, each with its own headers and with what it may and may not see."`

	WarmUp     *WarmUp                `yaml:"warm_up" doc:"Load before time zero, which no bound sees: a time, or {for, until_hit_ratio}."`
	Workloads  []workloads.Workload   `yaml:"workloads" required:"true" doc:"The streams of requests."`
	Chaos      []fault.Step           `yaml:"chaos" doc:"The faults, and when they happen."`
	Assertions []assertions.Assertion `yaml:"assertions" doc:"The bounds that decide the verdict."`
	Abort      []live.Rule            `yaml:"abort" doc:"Limits past which the run stops and undoes everything."`

	edgeURL       string
	targetIsCache bool
	document      *yamldoc.Document
	catalog       *workloads.Catalog
	columns       Columns
	options       Options
	hasNaive      bool
	// typed has the credentials that are written out in the file or in an override, even one that was replaced.
	typed []string
	// undoCommands and keyFile are set only by ParseConnections. keyFile opens the file at its first call.
	undoCommands []undoCommand
	keyFile      func() (*workloads.Catalog, error)
	// If the keys come from logs, keyless says that those had none, and unlisted counts the reads of ids that did not fit.
	keyless  bool
	unlisted int64
}

// Connections holds the keys that say how to reach a system.
type Connections struct {
	Target   *target.Config            `yaml:"target" doc:"The HTTP service, or the Valkey server or cluster, under load."`
	Cache    *cacheBlock               `yaml:"cache" doc:"The cache, for faults and predictions."`
	Database *databaseBlock            `yaml:"database" doc:"The database, for faults, db_qps and predictions."`
	Signals  map[string]signals.Config `yaml:"signals" doc:"Numbers sampled during the run. Any of them can be a metric."`
}

// SetDefaults fills in what a profile may leave out.
func (p *Profile) SetDefaults() { p.Version, p.Seed = Version, 1 }

// Catalog returns the keys that exist.
func (p *Profile) Catalog() *workloads.Catalog { return p.catalog }

// Ephemeral reports whether the system under load starts and ends with the run, so that nothing in it needs putting back.
func (p *Profile) Ephemeral() bool { return p.Shop != nil }

// Scale is the factor on every read rate.
func (p *Profile) Scale() float64 { return p.options.Scale }

// ExpectedRequests is the mean number of requests in the whole run, closed loops aside.
func (p *Profile) ExpectedRequests() (requests float64) {
	for _, w := range p.Workloads {
		requests += w.Expected(p.catalog, p.Duration, p.Scale(), 0, p.Duration)
	}
	return requests
}

// Secrets knows every secret that the profile has used so far.
func (p *Profile) Secrets() *secrets.Registry { return p.options.Secrets }

// Locate gives file and line to the problems in err, whose keys start at the top of the profile.
func (p *Profile) Locate(err error) error { return p.document.Locate(err) }

// TargetInputs is what the target's templates draw on.
func (p *Profile) TargetInputs() target.Inputs {
	inputs := target.Inputs{
		Env: p.Secrets().Env, Secret: p.Secrets().Add, Commands: p.Runner(),
		Columns: p.columns.Columns(), AppendColumn: p.columns.AppendColumn, Personas: p.Personas,
	}
	if p.catalog != nil {
		inputs.IDColumn = p.catalog.IDColumn()
	}
	return inputs
}
