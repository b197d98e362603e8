package fault

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// kinds lists every fault. Keep the enum tag of Step.Type in step with it.
var kinds = []kind{
	killShardKind, pauseShardKind, failoverKind, expireKind, limitMemoryKind, flushKind, replicaLagKind,
	pauseReplicationKind, slowDatabaseKind, deployKind, cutReplicasKind, failOriginKind, networkKind, execKind,
}

// kind is a type of fault.
type kind struct {
	name  string
	needs control.Needs
	// instant is set if the fault is over once injected, and leaves nothing to undo.
	instant bool
	evicts  bool
	effects Effect
	// withoutShop is the remedy, for a fault that needs the reference shop, on any other system.
	withoutShop string
	// lookEvery, if set, replaces the usual pause between two looks at the system.
	lookEvery time.Duration
	// validate checks the keys of a step that is to last for length.
	validate func(s Step, length time.Duration) error
	// prepare resolves the step and checks privileges. It changes nothing.
	prepare func(s Step, system control.System) (fault, error)
}

func kindOf(s Step) (kind, error) {
	var names []string
	for _, k := range kinds {
		if k.name == s.Type {
			return k, nil
		}
		names = append(names, k.name)
	}
	return kind{}, problem.At("type", "there is no fault %q; %s", s.Type, problem.Suggest(s.Type, names))
}

// fault is one step's hold on the system. The runner keeps the time and repeats
// arm, confirm and recovered until they succeed. It does not wait for a slow
// confirm before it undoes the fault, so only arm may change the fault's fields.
type fault interface {
	// parts names what the fault acts on. Two faults never hold a part at once.
	parts() []string
	asked() string
	// lead is how long before the injection arm should start.
	lead() time.Duration
	// arm notes how things are beforehand, and so what will undo the fault.
	arm() (control.Undo, error)
	inject() error
	// confirm looks for the fault on the data path. It says what it measured even if that is not enough.
	confirm() (measured string, err error)
}

// lastingFault is the fault of a kind that is not instant.
type lastingFault interface {
	fault
	// recovered looks on the data path for a system that works as before.
	recovered() error
}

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

// closingFault holds something that should end with its step.
type closingFault interface{ close() }

// usualLead is time enough for a few calls to a busy server.
const usualLead = time.Second

// hopeless marks an error that looking again cannot change.
type hopeless struct{ error }

// leastOf takes a baseline within the usual lead. A busy machine only ever adds to a reading.
func leastOf(read func() (time.Duration, error)) (time.Duration, error) {
	least := clock.Forever
	for readings, spent := 0, time.Duration(0); readings < 3 && spent < usualLead/2; readings++ {
		reading, err := read()
		if err != nil {
			return 0, err
		}
		least, spent = min(least, reading), spent+reading
	}
	return least, nil
}
