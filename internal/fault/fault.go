// Package fault injects faults on a schedule, confirms each from the data path, watches that it lasts,
// undoes it and confirms the recovery. It runs in real or in virtual time.
//
// Each type of fault has a file, which holds its row of the table (a kind), the validation of its
// keys, what it needs of a system, how it is injected and confirmed, and its undo.
package fault

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// kind is a type of fault.
type kind struct {
	name string
	// needs is what a system must have. Anything finer, such as a capability of the cache, is for prepare to check.
	needs Resources
	// instant is set if the fault is over once injected, and leaves nothing to undo.
	instant bool
	// evicts is set if it removes cache entries, and so can hide staleness.
	evicts bool
	// settles is set if the system is sound again without an undo, as after a failover. A command then needs none.
	settles bool
	// spreads is set if the fault may show some time after cachedrill has injected it, so that the step takes confirm.
	spreads bool
	// effects are what a diagnosis may blame on it.
	effects Effect
	// withoutShop is the remedy, for a fault that needs the reference shop, on any other system.
	withoutShop string
	// undo reads back the undo that arm returns. It is zero if there is none.
	undo undoFormat
	// validate checks the keys of a step that is to last for length.
	validate func(s Step, length time.Duration) error
	// fill gives a template the keys that validate asks for. id is the key to act on. It is nil if there are none.
	fill func(s *Step, id string)
	// prepare resolves the step and checks privileges. It changes nothing.
	prepare func(s Step, system control.System) (fault, error)
}

// kind is the zero kind for an unknown type, which Validate reports.
func (s Step) kind() kind {
	place := slices.IndexFunc(kinds, func(k kind) bool { return k.name == s.Type })
	if place < 0 {
		return kind{}
	}
	k := kinds[place]
	switch {
	case s.isOneOff():
		// There is no telling what it does, so it must not be able to hide staleness.
		k.instant, k.evicts = true, true
	case s.RollBack:
		k.instant = false
	case k.effects&ChangesSettings != 0:
		k.instant, k.evicts = s.For == nil && len(s.Undo) == 0, s.Reshards()
	case k.settles && s.checked() && len(s.Undo) == 0:
		k.instant = true // its check would never fail again
	}
	return k
}

// fault is a step that has been prepared for one system. stepRun keeps the time and repeats
// arm, confirm and recovered until they succeed. It does not wait long for a slow
// confirm before it undoes the fault, so only arm may change the fault's fields.
type fault interface {
	// parts names what the fault acts on. Two faults never hold a part at once.
	parts() []string
	// asked says what the fault should bring about, as in "shard 2 paused".
	asked() string
	// leadTime is how long before the injection arm should start.
	leadTime() time.Duration
	// arm records how the system is before the injection, and returns the undo that will bring that back, or nil.
	arm() (undoAction, error)
	inject() error
	// confirm probes the data path for the fault. It says what it measured even if that is not enough.
	confirm() (measured string, err error)
}

// lastingFault is the fault of a kind that is not instant.
type lastingFault interface {
	fault
	// inForce is asked again and again of a fault that began so long ago, so it must be cheap, and must not show in a signal.
	// It returns a goneError if the fault is gone, and any other error if it cannot tell.
	inForce(elapsed time.Duration) error
	// recovered probes the data path, and succeeds if the system works as before.
	recovered() error
}

// costlyFault has an inForce that should run less often than most.
type costlyFault interface{ restBetweenProbes() time.Duration }

// pacedFault has probes that should come less often than most.
type pacedFault interface{ probeEvery() time.Duration }

// slowFault has a confirm that may take longer than most.
type slowFault interface{ confirmTime() time.Duration }

// doubtfulFault may have something that the user should know before the run. Its warning is empty otherwise.
type doubtfulFault interface{ warning() string }

// fleetingFault compares with a state that does not last, and so notes it again just before a command injects the fault.
// It is not probed while the command runs, so that it is as soon as that has ended.
type fleetingFault interface{ lastLook() error }

// describedFault tells the user's commands what it acts on.
type describedFault interface {
	// variables are NAME=value pairs without secrets. It is called after arm.
	variables() []string
}

// scopedFault can tell, before the run, which servers it would touch and which keys would be lost.
type scopedFault interface{ scope() control.Scope }

// stackingFault may begin while another holds its part, because their undos are
// independent. The other's recovery is then confirmed after both are undone.
type stackingFault interface {
	// stackOn is called by Prepare, for each such fault. headStart is how long it
	// takes to confirm that one and then to arm this one.
	stackOn(earlier fault) (headStart time.Duration, ok bool)
}

// recoveryReporter can say how the system came back, once recovered has succeeded.
type recoveryReporter interface{ howRecovered() string }

// closingFault holds something that should end with its step.
type closingFault interface{ close() }

// defaultLeadTime is time enough for a few calls to a busy server.
const defaultLeadTime = time.Second

// permanentError marks an error that another probe cannot change, so polling stops.
type permanentError struct{ error }

// minReading takes a baseline: the lowest of the few readings that fit into the default lead time.
// A busy machine only ever adds to a reading.
func minReading(read func() (time.Duration, error)) (time.Duration, error) {
	lowest := clock.Forever
	for readings, spent := 0, time.Duration(0); readings < 3 && spent < defaultLeadTime/2; readings++ {
		reading, err := read()
		if err != nil {
			return 0, err
		}
		lowest, spent = min(lowest, reading), spent+reading
	}
	return lowest, nil
}

// Effect is a set of things that a type of fault does to a system. A diagnosis asks for
// these and not for types by name, so that it can blame a fault that it has never heard of.
type Effect uint

const (
	// RemovesEntriesOnce is over as soon as it is confirmed, however long the step's for is.
	RemovesEntriesOnce Effect = 1 << iota
	// ExpiresEntries makes entries end together, as if by their TTL.
	ExpiresEntries
	// ShrinksCache makes the cache evict entries, or refuse new ones.
	ShrinksCache
	// ReplacesNode takes a cache node away, and another may take over.
	ReplacesNode
	// StallsCache makes reads of the cache wait.
	StallsCache
	// DelaysReplica keeps a database replica behind by the step's lag.
	DelaysReplica
	// StopsReplica keeps a database replica from applying anything.
	StopsReplica
	// DegradesNetwork slows or cuts a path, to the cache or to anything else.
	DegradesNetwork
	// FailsOrigin makes the origin behind an edge answer with errors.
	FailsOrigin
	// MayOverload can set off an overload without costing the cache a hit.
	MayOverload
	// PurgesCopies removes copies from an HTTP cache, of one key or of many.
	PurgesCopies
	// StopsCacheReplica keeps a cache node's replica from applying anything.
	StopsCacheReplica
	// LosesReplica takes a database replica away, and leaves its queries to the others.
	LosesReplica
	// ChangesSettings gives the application other settings. Without for, they stay until a later step changes them.
	ChangesSettings
)

// Has reports whether a type of fault has any of the effects. An unknown type has none.
func Has(faultType string, effects Effect) bool {
	return Step{Type: faultType}.kind().effects&effects != 0
}

// Resources are the parts of a system that a step or an undo needs, or that a system has.
type Resources struct {
	Cache bool
	// CacheKey means that the keys' names in the cache are known.
	CacheKey bool
	// Processes means that cachedrill started the cache's servers, and can restart them.
	Processes bool
	// Database means both a primary and a replica.
	Database bool
	// Shop means the reference shop, in this process.
	Shop              bool
	Commands, Network bool
	// Target means a Valkey target, which need not be the profile's cache.
	Target bool
}

// ShopResources is what the reference shop has: all that a fault can act on, but for a proxy.
var ShopResources = Resources{Cache: true, CacheKey: true, Processes: true, Database: true, Shop: true}

// resourcesOf lists what a connected system has.
func resourcesOf(system control.System) Resources {
	return Resources{
		Cache: system.Cache != nil, CacheKey: system.CacheKey != nil, Processes: system.Processes != nil, Database: system.Replica != nil,
		Shop: system.ShopDatabase != nil, Commands: system.Commands != nil, Network: system.Network != nil, Target: system.Filler != nil,
	}
}

// Needs says what the profile must provide for this step.
func (s Step) Needs() Resources {
	if s.checked() {
		return Resources{Commands: true}
	}
	needs := s.kind().needs
	needs.CacheKey = needs.Cache && (s.ShardOf != "" || s.namesKeys())
	needs.Processes = needs.Processes && !s.delegated() && !s.RestartsItself
	needs.Commands = len(s.Commands()) > 0
	return needs
}

// unmeasurable reports whether the step's command acts on something that cachedrill cannot reach.
func (s Step) unmeasurable(has Resources) bool {
	needs := s.Needs()
	return len(s.Run) > 0 && (needs.Shop && !has.Shop || needs.Cache && !has.Cache || needs.Database && !has.Database)
}

// CheckAvailable refuses a step that needs more than a system has, and says what to do about it.
// Commands are left out: they are a permission, which is checked with the others.
func (s Step) CheckAvailable(has Resources) error {
	const orCommands = "; or inject and confirm it with your own run and check"
	switch needs := s.Needs(); {
	case s.unmeasurable(has):
		return nil
	case needs.Network && !has.Network:
		return problem.At("type", "the reference shop has no proxy for %s to act on; use slow-database or pause-shard instead", s.Type)
	case needs.Shop && !has.Shop:
		return problem.At("type", "%s works only on the reference shop; %s", s.Type, s.kind().withoutShop)
	case needs.Processes && !has.Processes:
		return problem.At("type", "%s needs a way to bring back a server that cachedrill did not start; add run and undo, or restarts_itself: true", s.Type)
	case needs.Cache && !has.Cache:
		return problem.At("type", `%s needs the cache's address; add cache: {url: "redis://HOST:6379"}, or memcached://HOST:11211`+orCommands, s.Type)
	case needs.CacheKey && !has.CacheKey && s.ShardOf == "":
		return problem.At("type", `the keys' names in the cache are not known; add them to cache, as in key: "product:${id}", or use pattern`)
	case needs.CacheKey && !has.CacheKey:
		return problem.At("shard_of", `the key's name in the cache is not known; add it to cache, as in key: "product:${id}"`)
	case needs.Database && !has.Database:
		return problem.At("type", "%s needs both servers; add database: {primary: DSN, replica: DSN}"+orCommands, s.Type)
	default:
		return nil
	}
}

// CheckSimulable refuses a step of a shop profile that works only in real time.
func (s Step) CheckSimulable() error {
	switch {
	case s.Observe:
		return problem.At("observe", "nobody else can inject a fault into a simulation; remove this key")
	case len(s.Commands()) > 0:
		return problem.At("", "a command cannot act on a simulation; use a fault that the shop models, without run and undo")
	default:
		return s.CheckAvailable(ShopResources)
	}
}
