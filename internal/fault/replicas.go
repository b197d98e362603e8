package fault

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// oneReplicaFault is a lastingFault, as far as it concerns one replica.
type oneReplicaFault interface {
	asked() string
	leadTime() time.Duration
	arm() (replicaUndo, error)
	inject() error
	confirm() (string, error)
	inForce(elapsed time.Duration) error
	recovered() error
}

// onReplicas is one fault on each of the replicas that a step covers. It holds only if it holds on all.
type onReplicas struct {
	system control.System
	// replicas and faults are in step.
	replicas []*replicaFault
	faults   []oneReplicaFault
	// before is each server's activity when use first saw it: the primary's, and then each listed replica's.
	before []atomic.Pointer[control.Activity]
}

// listedReplicas is in the profile's order.
func listedReplicas(system control.System) []control.Replica {
	if set, isSet := system.Replica.(control.ReplicaSet); isSet {
		return set.Replicas()
	}
	return []control.Replica{system.Replica}
}

// firstPlace is the first place in the list that leads to the same server as this one.
func firstPlace(listed []control.Replica, place int) int {
	id := identityOf(listed[place])
	if !id.Known() {
		return place
	}
	return slices.IndexFunc(listed, func(other control.Replica) bool { return identityOf(other).Same(id) })
}

// coveredPlaces leaves out a server that is listed again. A user's command is not told of the list, so it is taken to act on the first.
func coveredPlaces(s Step, listed []control.Replica) (places []int, err error) {
	switch {
	case s.Replica != nil && (*s.Replica < 0 || *s.Replica >= len(listed)):
		return nil, problem.At("replica", "there is no replica %d, as the database has %s; count from 0, or remove this key",
			*s.Replica, units.Counted(len(listed), "replica"))
	case s.Replica != nil:
		return []int{firstPlace(listed, *s.Replica)}, nil
	case s.delegated():
		return []int{0}, nil
	}
	for place := range listed {
		if firstPlace(listed, place) == place {
			places = append(places, place)
		}
	}
	return places, nil
}

func replicaName(place, of int) string {
	if of == 1 {
		return "the replica"
	}
	return fmt.Sprint("replica ", place)
}

func prepareOnReplicas(s Step, system control.System, hold control.Hold, prepare func(Step, *replicaFault) (oneReplicaFault, error)) (fault, error) {
	listed := listedReplicas(system)
	places, err := coveredPlaces(s, listed)
	if err != nil {
		return nil, err
	}
	o := &onReplicas{system: system, before: make([]atomic.Pointer[control.Activity], 1+len(listed))}
	for _, place := range places {
		r := &replicaFault{
			replica: listed[place], place: place, name: replicaName(place, len(listed)), hold: hold, mayBlock: s.BlocksCommits, delegated: s.delegated(),
		}
		if !r.delegated {
			r.server, _ = r.replica.(control.ReplicaServer)
		}
		f, err := prepare(s, r)
		if err != nil {
			return nil, err
		}
		o.replicas, o.faults = append(o.replicas, r), append(o.faults, f)
	}
	return o, nil
}

// together calls do with each number below count, all at once if the system has several replicas.
func together(system control.System, count int, do func(i int) error) []error {
	errs, tasks := make([]error, count), make([]func(), count)
	for i := range count {
		tasks[i] = func() { errs[i] = do(i) }
	}
	if set, isSet := system.Replica.(control.ReplicaSet); isSet {
		set.Together(tasks)
		return errs
	}
	for _, task := range tasks {
		task()
	}
	return errs
}

// onEach returns one replica's error. One that settles the matter comes before one that another try may mend.
func (o *onReplicas) onEach(do func(i int) error) error {
	errs := together(o.system, len(o.faults), func(i int) error {
		err := do(i)
		if err != nil && len(o.faults) > 1 {
			return fmt.Errorf("%s: %w", o.replicas[i].name, err)
		}
		return err
	})
	for _, err := range errs {
		if errors.As(err, new(permanentError)) || errors.As(err, new(goneError)) {
			return err
		}
	}
	return cmp.Or(errs...)
}

func (o *onReplicas) parts() (parts []string) {
	for _, r := range o.replicas {
		parts = append(parts, r.name)
	}
	return parts
}

func (o *onReplicas) scope() (scope control.Scope) {
	for _, r := range o.replicas {
		if r.server != nil {
			scope.Servers = append(scope.Servers, r.name+" "+r.server.Identity().String())
		}
	}
	return scope
}

func (o *onReplicas) asked() string {
	switch asked := o.faults[0].asked(); {
	case len(o.faults) > 1:
		return asked + " on " + units.Counted(len(o.faults), "replica")
	case len(listedReplicas(o.system)) > 1:
		return asked + " on " + o.replicas[0].name
	default:
		return asked
	}
}

func (o *onReplicas) leadTime() (longest time.Duration) {
	for _, f := range o.faults {
		longest = max(longest, f.leadTime())
	}
	return longest
}

func (o *onReplicas) arm() (undoAction, error) {
	undos := make([]replicaUndo, len(o.faults))
	err := o.onEach(func(i int) (err error) {
		undos[i], err = o.faults[i].arm()
		return err
	})
	if err != nil {
		return nil, err
	}
	all := undos[0]
	for _, other := range undos[1:] {
		all = all.with(other)
	}
	return all, nil
}

func (o *onReplicas) inject() error {
	return o.onEach(func(i int) error { return o.faults[i].inject() })
}

func (o *onReplicas) confirm() (string, error) {
	measured := make([]string, len(o.faults))
	err := o.onEach(func(i int) (err error) {
		measured[i], err = o.faults[i].confirm()
		if measured[i] != "" && len(o.faults) > 1 {
			measured[i] += " on " + o.replicas[i].name
		}
		return err
	})
	return strings.Join(slices.DeleteFunc(measured, func(text string) bool { return text == "" }), ", "), err
}

func (o *onReplicas) inForce(elapsed time.Duration) error {
	return o.onEach(func(i int) error { return o.faults[i].inForce(elapsed) })
}

func (o *onReplicas) recovered() error {
	return o.onEach(func(i int) error { return o.faults[i].recovered() })
}

// stackOn allows a pause during a lag. A lag during a pause could not be measured.
func (o *onReplicas) stackOn(earlier fault) (time.Duration, bool) {
	under, isOnReplicas := earlier.(*onReplicas)
	if !isOnReplicas {
		return 0, false
	}
	lag, isLag := under.faults[0].(*replicaLag)
	if !isLag || o.replicas[0].hold != control.ByPause {
		return 0, false
	}
	longest := lag.lag + lag.engine.DelayStep()
	for i, f := range o.faults {
		if under.covers(o.replicas[i].place) {
			f.(*pauseReplication).beneath = longest
		}
	}
	return defaultLeadTime + 4*longest, true
}

func (o *onReplicas) covers(place int) bool {
	return slices.ContainsFunc(o.replicas, func(r *replicaFault) bool { return r.place == place })
}

// use accepts an application that reads the primary and no replica at all: that is a
// defence against lag, and the drill is how to show that it works.
func (o *onReplicas) use(bool) (string, error) {
	set, isSet := o.system.Replica.(control.ReplicaSet)
	// The reference shop reads its replica, unless a defence has it not.
	if !isSet || o.system.ShopDatabase != nil {
		return "", nil
	}
	var unlisted int64
	var failure error
	used := func(server int, read func() (control.Activity, error)) bool {
		now, err := read()
		if err != nil {
			failure = fmt.Errorf("cannot read the database's activity: %w", err)
			return false
		}
		o.before[server].CompareAndSwap(nil, &now)
		before := *o.before[server].Load()
		unlisted += max(now.Standbys, before.Standbys)
		return now.UsedSince(before)
	}
	usesPrimary, usesAnother, listed := used(0, set.PrimaryActivity), false, set.Replicas()
	for place, replica := range listed {
		if firstPlace(listed, place) != place {
			continue
		}
		unlisted--
		if used(1+place, replica.(control.ReplicaServer).Activity) {
			if o.covers(place) {
				return "", nil
			}
			usesAnother = true
		}
	}
	switch {
	case usesAnother:
		return "", unused("the application connected only to another replica; pick one that it reads with the step's replica")
	case failure != nil:
		return "", failure
	case unlisted > 0:
		return "", unused("the application never connected to a listed replica, and there are others; list them all in database.replica")
	case usesPrimary:
		return "the application used only the primary", nil
	default:
		return "", unused("the application never connected to the replica or to its primary; point database.primary and database.replica at the ones that it uses")
	}
}

// allowNewReplica is for the faults that others inject, which may replace a server, as deleting its pod does.
func (r *stepRun) allowNewReplica() {
	for _, replica := range listedReplicas(r.system) {
		if server, isServer := replica.(control.ReplicaServer); isServer {
			server.AllowReplacement()
		}
	}
}

// replicaUndo is an undo for one replica, which can carry those for the step's others.
type replicaUndo interface {
	undoAction
	with(other replicaUndo) replicaUndo
	// id, applyTo and statements leave the others out.
	id() replicaID
	applyTo(control.Replica) error
	statements() string
}

// undoOnEach goes on past a replica that fails, so that the others are put right.
func undoOnEach[U replicaUndo](system control.System, first U, others []U) error {
	undos, listed := append([]U{first}, others...), listedReplicas(system)
	errs := together(system, len(undos), func(i int) error {
		id := undos[i].id()
		if id.Place < 0 || id.Place >= len(listed) {
			return errors.New("database.replica lists fewer servers than it did in the run; give them all, in the same order")
		}
		id.pin(listed[id.Place])
		return undos[i].applyTo(listed[id.Place])
	})
	if len(errs) == 1 {
		return errs[0]
	}
	var texts []string
	failed := false
	for i, err := range errs {
		if err != nil {
			texts = append(texts, fmt.Sprintf("replica %d: %v", undos[i].id().Place, err))
			failed = failed || !errors.As(err, new(leftAlone))
		}
	}
	switch err := errors.New(strings.Join(texts, "; ")); {
	case failed:
		return err
	case len(texts) > 0:
		return leftAlone{err}
	default:
		return nil
	}
}

func byHandOnEach[U replicaUndo](first U, others []U) string {
	var texts []string
	for _, u := range append([]U{first}, others...) {
		texts = append(texts, u.id().onReplica()+", "+u.statements())
	}
	return strings.Join(texts, " and ")
}
