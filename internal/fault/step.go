package fault

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/results"
)

// Step is an item of a profile's chaos list.
type Step struct {
	Name    string         `yaml:"name" required:"true" doc:"What assertions and reports call this step."`
	Type    string         `yaml:"type" required:"true" enum:"kill-shard,pause-shard,failover,expire,limit-memory,flush,purge,replica-lag,pause-replication,slow-database,lose-replica,set,deploy,cut-replicas,fail-origin,network,exec" doc:"The fault to inject."`
	At      time.Duration  `yaml:"at" doc:"When the fault is injected. Default 0."`
	For     *time.Duration `yaml:"for" doc:"How long until the fault is undone. Default: to the end of the run; for a fault that is over at once, such as flush, no time."`
	Every   time.Duration  `yaml:"every" doc:"Repeats the step this long after each start, or later if the system has not yet recovered. Default: no repetition."`
	Times   int            `yaml:"times" doc:"With every, how often the step happens in all. Default: as often as fits into the run; with shard: each, once for each shard."`
	Recover time.Duration  `yaml:"recover" doc:"How long recovery may take after the undo. Default 30s."`
	Lag     time.Duration  `yaml:"lag" for:"replica-lag" doc:"How far the replica falls behind the primary."`
	ShardOf string         `yaml:"shard_of" for:"kill-shard,pause-shard,failover,limit-memory,flush,cut-replicas" doc:"Picks the shard that holds the key with this id."`
	Shard   *Shard         `yaml:"shard" for:"kill-shard,pause-shard,failover,limit-memory,flush,cut-replicas" doc:"Picks a shard: its number, from 0 in order of hash slots or of cache.url; busiest; or each, for the next shard in each repetition."`

	BlocksCommits bool `yaml:"blocks_commits" for:"replica-lag,pause-replication" doc:"Allows the fault where commits on the primary would wait for the replica."`
	Replica       *int `yaml:"replica" for:"replica-lag,pause-replication,lose-replica" doc:"Picks one of database.replica by its place in the list, or one of the shop's to lose, from 0. Default: all; with run, observe or lose-replica, the first."`

	Key     string   `yaml:"key" for:"expire,purge" doc:"The id of the one key that expires or is purged."`
	Keys    []string `yaml:"keys" for:"expire,purge" doc:"The ids of the keys that expire or are purged together."`
	Top     int64    `yaml:"top" for:"expire,purge" doc:"How many of the most popular keys expire or are purged together."`
	Read    string   `yaml:"read" for:"purge" doc:"The read route whose purge request is sent. Default: the only one that has one."`
	Pattern string   `yaml:"pattern" for:"expire,flush" doc:"Picks entries by their names in the cache, such as product:*."`
	Memory  Memory   `yaml:"memory" for:"limit-memory" doc:"Each server's new memory limit: a size such as 64mb, or a share of what is in use such as 50%."`
	Policy  string   `yaml:"policy" for:"limit-memory" enum:"noeviction,allkeys-lru,allkeys-lfu,allkeys-random,volatile-lru,volatile-lfu,volatile-random,volatile-ttl" doc:"The maxmemory-policy during the step, on Valkey only. Default: the server's own."`

	QueryTime time.Duration `yaml:"query_time" for:"slow-database" doc:"How long each of the shop's queries takes."`
	Set       yamldoc.Paths `yaml:"set" for:"set" doc:"The shop's new settings, by their paths in the shop block, such as {ttl: 5s, database.connections: 10}."`
	RollBack  bool          `yaml:"roll_back" for:"deploy" doc:"Returns to the earlier release and its keys when for is over."`
	Network   `yaml:",inline"`

	Run            command.Line  `yaml:"run" doc:"A program and its arguments that inject the fault in cachedrill's place. Needs --allow-exec."`
	Undo           command.Line  `yaml:"undo" doc:"A program and its arguments that reverse run. It must be safe to repeat."`
	Check          command.Line  `yaml:"check" doc:"A program and its arguments that fail before the fault and succeed because of it. It confirms the step in cachedrill's place."`
	Timeout        time.Duration `yaml:"timeout" doc:"How long each of the step's commands may take. Default 1m."`
	Confirm        time.Duration `yaml:"confirm" doc:"How long after run, or a purge request, returns the fault may take to show. Default: the step's for, or 5s for a fault that is over at once."`
	Observe        bool          `yaml:"observe" doc:"Someone else injects and ends the fault; cachedrill only confirms it and the recovery."`
	RestartsItself bool          `yaml:"restarts_itself" for:"kill-shard" doc:"Something else brings the killed server back, so the step needs no undo."`
}

// kinds lists every type of fault. To add one, write its file, list it here and in the tags of Step above,
// and copy any new key to chaos.Step.
var kinds = []kind{
	killShardKind, pauseShardKind, failoverKind, expireKind, limitMemoryKind, flushKind, purgeKind, replicaLagKind,
	pauseReplicationKind, slowDatabaseKind, loseReplicaKind, setKind, deployKind, cutReplicasKind, failOriginKind, networkKind, execKind,
}

// SetDefaults fills in what a profile may leave out.
func (s *Step) SetDefaults() { s.Recover = defaultRecover }

// Validate checks the step by itself, for a run of the given duration.
func (s Step) Validate(duration time.Duration) error {
	var problems problem.List
	if s.Name == "" {
		problems.Addf("name", "the step has no name; give it one for assertions and reports to use")
	}
	switch {
	case s.At < 0 || s.At >= duration:
		problems.Addf("at", "%s is outside the run, which lasts %s; start earlier or raise duration",
			units.Duration(s.At), units.Duration(duration))
	case s.For != nil && *s.For <= 0:
		problems.Addf("for", "the step would last no time; give a time such as 5s, or leave the key out")
	case s.For != nil && *s.For > duration-s.At:
		problems.Addf("for", "the step would end at %s, after the run's %s; shorten it or raise duration",
			units.Duration(s.At+*s.For), units.Duration(duration))
	default:
		problems.Add("", s.validateKind(duration))
		problems.Add("", s.validateRepetition(duration))
	}
	if s.Recover <= 0 {
		problems.Addf("recover", "no recovery takes no time; give a time such as 30s")
	}
	return problems.Err()
}

func (s Step) validateKind(duration time.Duration) error {
	k := s.kind()
	if k.name == "" {
		var names []string
		for _, known := range kinds {
			names = append(names, known.name)
		}
		return problem.At("type", "there is no fault %q; %s", s.Type, problem.Suggest(s.Type, names))
	}
	length := s.span(duration).To - s.At
	if s.checked() {
		return errors.Join(s.validateChecked(k, length), s.validateDelegation(k, duration))
	}
	return errors.Join(k.validate(s, length), s.validateDelegation(k, duration))
}

// Warnings says where a valid step may not do what its author meant.
func (s Step) Warnings() []string { return s.checkWarnings() }

// Planned describes the step for the plan of a run of the given duration. The span of one that repeats covers all its repetitions.
func (s Step) Planned(duration time.Duration) results.PlannedStep {
	repetitions := s.Repetitions(duration)
	span := results.Span{From: s.At, To: repetitions[len(repetitions)-1].span(duration).To}
	return results.PlannedStep{
		Name: s.Name, Type: s.Type, Span: span, Recover: s.Recover, Lag: s.Lag, Evicts: s.kind().evicts, Settings: strings.Join(s.settingPaths(), " "),
	}
}

// span runs from injection to undo, in a run that stops at end.
func (s Step) span(end time.Duration) results.Span {
	switch k := s.kind(); {
	case s.For != nil:
		return results.Span{From: s.At, To: min(s.At+*s.For, end)}
	case k.instant:
		return results.Span{From: s.At, To: s.At}
	default:
		return results.Span{From: s.At, To: end}
	}
}

// heldUntil is the planned time from which another step may act on the same parts.
func (s Step) heldUntil() time.Duration {
	switch k := s.kind(); {
	case k.instant && !s.Observe && len(s.Undo) == 0:
		return s.At + s.Confirm
	case s.For == nil && !k.instant:
		return clock.Forever
	default:
		return s.At + s.Confirm + s.heldFor()
	}
}

const (
	defaultRecover        = 30 * time.Second
	defaultCommandTimeout = time.Minute
	// maxMarkerWatch is shorter than a marker's TTL, so that its expiry is not taken for the fault.
	maxMarkerWatch = 9 * time.Minute
)

// delegated reports whether a command or someone else injects the fault, so
// that cachedrill needs only the privileges to confirm it.
func (s Step) delegated() bool { return len(s.Run) > 0 || s.Observe }

// endsItself reports whether the fault goes away without an undo.
func (s Step) endsItself() bool {
	return s.Observe || s.RestartsItself || s.kind().settles && len(s.Run) > 0 && len(s.Undo) == 0
}

func (s Step) commandTimeout() time.Duration { return cmp.Or(s.Timeout, defaultCommandTimeout) }

// Commands lists the step's command lines by their keys.
func (s Step) Commands() map[string]command.Line {
	lines := map[string]command.Line{"run": s.Run, "undo": s.Undo, "check": s.Check}
	maps.DeleteFunc(lines, func(_ string, line command.Line) bool { return len(line) == 0 })
	return lines
}

func (s Step) validateDelegation(k kind, duration time.Duration) error {
	runs, undoes := len(s.Run) > 0, len(s.Undo) > 0
	switch {
	case s.Observe && (runs || undoes || s.RestartsItself):
		return problem.At("observe", "an observed fault is injected and ended by someone else; remove run, undo and restarts_itself, or observe")
	case s.Observe && s.For == nil:
		return problem.At("for", "the step does not say how long to look for the fault; give a time such as for: 60s")
	case undoes && !runs:
		return problem.At("undo", "there is no run for it to reverse; add run, or remove undo and cachedrill does both itself")
	case undoes && s.RestartsItself:
		return problem.At("restarts_itself", "both undo and restarts_itself say how the server returns; keep one")
	case runs && !undoes && !k.instant && !s.endsItself():
		remedy := "add undo: [PROGRAM, ARGUMENTS...]"
		if k.needs.Processes {
			remedy += ", or restarts_itself: true"
		}
		return problem.At("run", "nothing would end the fault; %s", remedy)
	case s.Timeout != 0 && len(s.Commands()) == 0:
		return problem.At("timeout", "it limits the step's commands, and there are none; remove it")
	case s.Confirm != 0 && !runs && (!k.spreads || s.Observe):
		return problem.At("confirm", "it is the time that a command's fault may take to show; add run, or remove confirm")
	case s.Confirm < 0:
		return problem.At("confirm", "no fault shows before it is injected; give a time such as 30s")
	case s.Confirm > duration-max(s.At, s.heldFor()+s.At):
		return problem.At("confirm", "a fault that shows %s late would not fit into the run's %s; start earlier or raise duration",
			units.Duration(s.Confirm), units.Duration(duration))
	case !k.instant || !k.evicts || !s.Needs().Cache:
		return nil
	case s.Observe && *s.For > maxMarkerWatch:
		return problem.At("for", "%s cannot be watched for over 9m, as its markers expire; shorten the time", s.Type)
	case runs && s.Confirm > maxMarkerWatch-s.commandTimeout():
		return problem.At("confirm", "%s cannot be watched for over 9m, as its markers expire; shorten timeout or confirm", s.Type)
	default:
		return nil
	}
}

// heldFor is the step's for, or zero.
func (s Step) heldFor() time.Duration {
	if s.For == nil {
		return 0
	}
	return *s.For
}

// checkCommands finds each program and secret, without running anything.
func (s Step) checkCommands(runner *command.Runner) error {
	var problems problem.List
	lines := s.Commands()
	for _, key := range slices.Sorted(maps.Keys(lines)) {
		if runner == nil {
			problems.Addf(key, "it runs a command; if you trust the profile, add --allow-exec")
		} else {
			problems.Add(key, runner.Check(lines[key]))
		}
	}
	return problems.Err()
}

// ConvertSteps copies steps between Step and its public twin, chaos.Step, in either direction.
//
// Go cannot convert between the two, since each has its own Memory and Network. Copying by
// field name saves two lists of assignments, in which a new key could be forgotten. A test in
// package chaos holds the twins to the same fields.
func ConvertSteps[To, From any](steps []From) []To {
	if steps == nil {
		return nil
	}
	converted := make([]To, len(steps))
	for i := range steps {
		copyFields(reflect.ValueOf(&converted[i]).Elem(), reflect.ValueOf(steps[i]))
	}
	return converted
}

func copyFields(to, from reflect.Value) {
	if from.CanConvert(to.Type()) {
		to.Set(from.Convert(to.Type()))
		return
	}
	for field, value := range from.Fields() {
		copyFields(to.FieldByName(field.Name), value)
	}
}
