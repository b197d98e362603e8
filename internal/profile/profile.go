// Package profile is the profile format with all its keys, and what a run derives from them.
// The public package profiles shows other programs a part of it.
package profile

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Version is the newest profile format that this cachedrill reads.
const Version = 1

// Profile is a checked profile, with its overrides applied. Nothing changes it once it is loaded: a
// warm-up or a capacity trial runs a copy, and a run keeps the shop's address in its run.Environment.
type Profile struct {
	Version     int           `yaml:"version" doc:"The profile format. Default 1."`
	Name        string        `yaml:"name" doc:"What reports and the run's folder call it. Default: the file's name."`
	Description string        `yaml:"description" doc:"One line on what the profile tries."`
	Seed        uint64        `yaml:"seed" doc:"Fixes every random draw. Default 1."`
	Duration    time.Duration `yaml:"duration" required:"true" doc:"How long the load lasts, such as 60s."`

	Shop        *shop.Config `yaml:"shop" doc:"Runs against the reference shop, in place of target, cache, database and signals."`
	Connections `yaml:",inline"`
	Keys        *workloads.Keys `yaml:"keys" doc:"The keys that exist, most popular first. With a replay, the default is the ids in its log."`

	Calibration    calibration.Values `yaml:"calibration" doc:"Where calibrate got each of the shop's values, and the range of each uncertain one, by key."`
	CalibrationFit calibration.Fit    `yaml:"calibration_fit" enum:"fits,too-gentle,does-not-fit" doc:"What calibrate concluded of the model. With too-gentle or does-not-fit, no run of it passes."`

	Incident *incident.Block `yaml:"incident" doc:"An incident's own figures, as fit takes them from a dashboard. Reports draw them over the run's, and no verdict uses them."`

	Personas target.Personas `yaml:"personas" doc:"Kinds of visitor, each with its own headers and with what it may and may not see."`

	WarmUp     *WarmUp                `yaml:"warm_up" doc:"Load before time zero, which no bound sees: a time, or {for, until_hit_ratio}."`
	Workloads  []workloads.Workload   `yaml:"workloads" required:"true" doc:"The streams of requests."`
	Chaos      []fault.Step           `yaml:"chaos" doc:"The faults, and when they happen."`
	Assertions []assertions.Assertion `yaml:"assertions" doc:"The bounds that decide the verdict."`
	Abort      []live.Rule            `yaml:"abort" doc:"Limits past which the run stops and undoes everything."`
	Explore    *Explore               `yaml:"explore" doc:"What the explore command may do. Other commands only check it."`
	RateBudget *workloads.Rate        `yaml:"rate_budget" doc:"Extra reads use fewer connections, down to 4, to keep themselves and the workloads under this rate. Default: no limit."`
	Cap        *workloads.Rate        `yaml:"rate_cap" doc:"Extra reads, logins and restores wait for what the workloads leave of this rate. explore writes it into a finding. Default: no limit."`
	CommandDir string                 `yaml:"command_dir" path:"true" doc:"The folder in which commands run, and from which their programs' paths start. Default: the profile's."`

	targetIsCache bool
	document      *yamldoc.Document
	catalog       *workloads.Catalog
	columns       Columns
	options       Options
	// typed has the credentials that are written out in the file or in an override, even one that was replaced.
	typed []string
	// undoCommands and keyFile are set only by ParseConnections. keyFile opens the file at its first call.
	undoCommands []undoCommand
	keyFile      func() (*workloads.Catalog, error)
	// When the keys come from logs, keyless says that the logs had no ids, and unlisted counts the reads of ids beyond the limit.
	keyless  bool
	unlisted int64

	hasNaive, exploring bool
	// allAssertions are the bounds as they were written, and origins has the place in them of each of Assertions.
	allAssertions []assertions.Assertion
	origins       []int
	// base is the profile that WithSchedule made this one from, and surveys keeps what the logs gave for its schedules.
	base    *Profile
	surveys *atomic.Pointer[[]surveyed]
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

// ScaledBy returns the profile with its scale multiplied.
func (p *Profile) ScaledBy(factor float64) *Profile {
	scaled := *p
	scaled.options.Scale *= factor
	return &scaled
}

// Calibrated reports whether the shop is a model that calibrate wrote, and so stands for a real system.
func (p *Profile) Calibrated() bool { return len(p.Calibration) > 0 || p.CalibrationFit != "" }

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
		Env: p.Secrets().Env, Secret: p.Secrets().Add, Commands: &command.Runner{Dir: p.Dir(), Env: p.Secrets().Env},
		Columns: p.columns.Columns(), AppendColumn: p.columns.AppendColumn, Personas: p.Personas,
	}
	if p.catalog != nil {
		inputs.IDColumn = p.catalog.IDColumn()
	}
	return inputs
}

// Dir is the folder that the profile's commands start from.
func (p *Profile) Dir() string { return cmp.Or(p.CommandDir, p.document.Dir()) }

// Commands returns every command that the profile would run, by key.
func (p *Profile) Commands() map[string]command.Line {
	all := map[string]command.Line{}
	for key, line := range p.Target.Commands() {
		all["target."+key] = line
	}
	for place, step := range p.usedSteps() {
		for key, line := range step.Commands() {
			all[place+"."+key] = line
		}
	}
	return all
}

// Schema returns the JSON Schema of a profile, for editors. It checks each key by
// itself; only Load checks how they fit together.
func Schema() ([]byte, error) {
	preset, _ := reflect.TypeFor[target.Hit]().FieldByName("Preset")
	return yamldoc.Schema[Profile](yamldoc.SchemaOptions{
		Title:     "cachedrill profile",
		Overrides: map[string]string{naiveKey: "What --naive changes: paths and values as --set takes them. It may not touch assertions."},
		Scalars: map[reflect.Type]yamldoc.Scalar{
			reflect.TypeFor[workloads.Rate]():   {Patterns: []string{yamldoc.RatePattern}, Words: []string{"max"}},
			reflect.TypeFor[assertions.Limit](): {Patterns: []string{yamldoc.DurationPattern, yamldoc.RatioPattern, yamldoc.RatePattern}, Number: true},
			reflect.TypeFor[shop.TTL]():         {Patterns: []string{yamldoc.DurationPattern}, Words: []string{"none"}},
			reflect.TypeFor[units.Bytes]():      {Patterns: []string{yamldoc.NumberPattern + " *([kKmMgGtT][iI]?)?[bB]"}, Number: true},
			reflect.TypeFor[units.Bandwidth]():  {Patterns: []string{yamldoc.NumberPattern + " *[a-zA-Z]+(/[sS]|[pP][sS])"}, Number: true},
			reflect.TypeFor[shop.Warm]():        {Words: []string{"steady", "none", "all"}},
			reflect.TypeFor[WarmUp]():           {Patterns: []string{yamldoc.DurationPattern}},
			reflect.TypeFor[target.Hit]():       {Words: strings.Split(preset.Tag.Get("enum"), ",")},
			reflect.TypeFor[fault.Shard]():      {Patterns: []string{"[0-9]+"}, Words: []string{"busiest", "each"}, Number: true},
			reflect.TypeFor[AllowedFault]():     {Words: fault.Types()},
			reflect.TypeFor[fault.Bandwidth]():  {Patterns: []string{yamldoc.NumberPattern + " *[kKM]B/s"}},
		},
	})
}

// KeyOf returns the key that has the host in its address, since a block such as target may name several, in several files.
func (p *Profile) KeyOf(host Host) string {
	var found []string
	named := regexp.MustCompile(`(?i)(^|[^\w.-])` + regexp.QuoteMeta(host.Name) + `($|[^\w.-])`)
	p.document.Walk(func(path, values []string) {
		key := strings.Join(path, ".")
		if !isAddress(path) || !strings.HasPrefix(key, host.Key+".") {
			return
		}
		at := slices.IndexFunc(values, func(address string) bool { return named.MatchString(p.expanded(address)) })
		if at >= 0 && len(values) > 1 {
			key += "." + strconv.Itoa(at)
		}
		if at >= 0 {
			found = append(found, key)
		}
	})
	return append(found, host.Key)[0]
}
