package fault

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Undo is what reverses a fault. It is plain data without secrets, known before the injection, so that it
// can be saved first and applied by another process. Applying it twice, or without the injection, does no harm.
// The zero Undo does nothing.
type Undo struct{ action undoAction }

// undoAction is one type of undo, declared in its fault's file. It is a struct whose JSON is the whole
// undo as a journal holds it. Later versions read those journals, so its keys must never change.
type undoAction interface {
	needs() Resources
	// apply is called only on a system that has what needs asks for.
	apply(control.System) error
	byHand() string
}

// remoteUndo contacts hosts other than the profile's cache and database.
type remoteUndo interface {
	hosts(env func(name string) (string, error)) ([]string, error)
}

// undoFormat reads one type of undo back from JSON.
type undoFormat struct {
	// path leads to the key that only this type of undo has.
	path   []string
	decode func(text []byte) (undoAction, error)
}

// savedAs says that an undo with a key at this path is an A.
func savedAs[A undoAction](path ...string) undoFormat {
	return undoFormat{path, func(text []byte) (undoAction, error) {
		var action A
		err := decodeStrictly(text, &action)
		return action, err
	}}
}

// MarshalJSON writes the undo as journals and the watchdog's messages hold it.
func (u Undo) MarshalJSON() ([]byte, error) {
	if u.action == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(u.action)
}

// UnmarshalJSON refuses any key that it does not know: an undo from a later version must not pass for done.
func (u *Undo) UnmarshalJSON(text []byte) (err error) {
	formats := []undoFormat{savedAs[undoCommand]("command"), savedAs[removeFiller]("remove_filler")}
	for _, k := range kinds {
		formats = append(formats, k.undo)
	}
	for _, format := range formats {
		if format.decode != nil && isSet(text, format.path) {
			u.action, err = format.decode(text)
			return err
		}
	}
	u.action = nil
	return decodeStrictly(text, &struct{}{})
}

// isSet reports whether the path leads to a value other than null or false.
func isSet(text json.RawMessage, path []string) bool {
	for _, key := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(text, &object) // what is no object has no keys
		text = object[key]
	}
	return text != nil && string(text) != "null" && string(text) != "false"
}

func decodeStrictly[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Needs says which parts of a system Apply uses.
func (u Undo) Needs() Resources {
	if u.action == nil {
		return Resources{}
	}
	return u.action.needs()
}

// leftAlone is the outcome of an undo that found a setting which someone else chose after the fault, and kept it.
// Nothing of the fault remains, so it is no failure.
type leftAlone struct{ error }

// Apply reverses the fault. A setting that someone else has chosen since stays as it is.
func (u Undo) Apply(system control.System) error {
	err := u.apply(system)
	if errors.As(err, new(leftAlone)) {
		return nil
	}
	return err
}

func (u Undo) apply(system control.System) error {
	switch needs, has := u.Needs(), resourcesOf(system); {
	case u.action == nil:
		return nil
	case needs.Commands && !has.Commands:
		return errors.New("it runs a command; pass --allow-exec")
	case needs.Cache && !has.Cache:
		return errors.New("there is no connection to the cache")
	case needs.Target && !has.Target:
		return errors.New("there is no connection to a Valkey target")
	case needs.Processes && !has.Processes:
		return errors.New("the cache's servers belong to another process")
	case needs.Shop && !has.Shop:
		return errOtherProcess
	case needs.Database && !has.Database:
		return errors.New("there is no connection to the database")
	default:
		return u.action.apply(system)
	}
}

// errOtherCache is for an undo that finds the cache without the capability that injected its fault.
var errOtherCache = errors.New("the cache is not the one that had the fault")

// ByHand tells a person how to do what Apply does.
func (u Undo) ByHand() string {
	if u.action == nil {
		return ""
	}
	return u.action.byHand()
}

// Hosts lists the hosts that Apply contacts, other than the profile's cache and database.
func (u Undo) Hosts(env func(name string) (string, error)) ([]string, error) {
	if remote, ok := u.action.(remoteUndo); ok {
		return remote.hosts(env)
	}
	return nil, nil
}

// Journal keeps each undo where it outlives the process.
type Journal interface {
	// Pending is called before the injection, which does not happen if it fails.
	Pending(step string, u Undo) error
	// Done is called once the undo has succeeded.
	Done(step string)
}

// Watchdog is another process, which ends a run's faults if one outlives its span while the run is suspended.
type Watchdog interface {
	// Expect says that the step's fault should be undone within left. A later call replaces it.
	Expect(step string, undo Undo, left time.Duration)
	// Undone says that the run has undone it.
	Undone(step string)
	// Await returns once the watchdog is not undoing anything. It says whether
	// the watchdog has ended the step's fault, and how long ago.
	Await(step string) (ago time.Duration, ended bool)
}
