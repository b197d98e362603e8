package watchdog

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

// Grace is how long a run must be silent to count as stopped, and how far a fault may then outlive its span.
// A run that is only slow to undo still answers, and is left alone.
const Grace = 3 * time.Second

// Handler is what the watchdog does about a stopped run.
type Handler[Undo any] interface {
	Stopped()
	Resumed()
	// End undoes the faults, which are in the order of injection, and calls ended for each that it could.
	// It runs beside the other methods.
	End(faults []Fault[Undo], ended func(step string))
}

// Watcher is the watchdog's side.
type Watcher[Undo any] struct {
	messages *json.Decoder
	notices  *json.Encoder

	commands map[int]bool
	faults   []watchedFault[Undo]
	// silence is how long the last ping has gone unanswered.
	silence time.Duration
	// acted is set once the faults have been ended in this silence. They stay on the list:
	// a run that was stopped just before an injection makes it when it resumes.
	acted bool
	// ending is not nil while End runs. It gets each step that was ended, and is then closed.
	ending  chan string
	endedAt map[string]time.Time
	// waiting has the steps that are owed an answer.
	waiting []string
}

type watchedFault[Undo any] struct {
	Fault[Undo]
	due time.Time
}

// Accept reads the orders that Start sent.
func Accept[Undo, Orders any](in io.Reader, out io.Writer) (w *Watcher[Undo], orders Orders, err error) {
	w = &Watcher[Undo]{messages: json.NewDecoder(in), notices: json.NewEncoder(out), commands: map[int]bool{}, endedAt: map[string]time.Time{}}
	if err := w.messages.Decode(&orders); err != nil {
		return nil, orders, fmt.Errorf("the watchdog got no orders: %w", err)
	}
	return w, orders, w.notices.Encode(notice{})
}

// Watch returns when the run has ended, and has ended the run's commands by then if it was killed.
// End may still be running.
func (w *Watcher[Undo]) Watch(handler Handler[Undo]) (killed bool) {
	messages := make(chan message[Undo])
	go w.read(messages)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case m, open := <-messages:
			if !open {
				w.killCommands()
				return true
			}
			if m.Dismissed {
				return false
			}
			w.receive(m, handler)
		case <-ticker.C:
			w.checkRun(handler)
		case step, more := <-w.ending:
			if more {
				w.endedAt[step] = time.Now()
			} else {
				w.ending = nil
			}
		}
		if w.ending == nil {
			w.answer()
		}
	}
}

func (w *Watcher[Undo]) read(messages chan<- message[Undo]) {
	defer close(messages)
	for {
		var m message[Undo]
		if w.messages.Decode(&m) != nil {
			return
		}
		messages <- m
		if m.Dismissed {
			return
		}
	}
}

func (w *Watcher[Undo]) receive(m message[Undo], handler Handler[Undo]) {
	if w.silence >= Grace {
		handler.Resumed()
	}
	w.silence, w.acted = 0, false
	switch {
	case m.Ended:
		delete(w.commands, m.Command)
	case m.Command > 1 && w.ending != nil:
		// The run was stopped between Await and this command, which may be the very undo that is running here.
		killGroup(m.Command)
	case m.Command > 1:
		w.commands[m.Command] = true
	case m.Fault != nil:
		fault := watchedFault[Undo]{*m.Fault, time.Now().Add(m.Left)}
		at := slices.IndexFunc(w.faults, func(f watchedFault[Undo]) bool { return f.Step == fault.Step })
		if at < 0 {
			w.faults = append(w.faults, fault)
		} else {
			w.faults[at] = fault
		}
	case m.Undone != "":
		w.faults = slices.DeleteFunc(w.faults, func(f watchedFault[Undo]) bool { return f.Step == m.Undone })
	case m.Await != "":
		w.waiting = append(w.waiting, m.Await)
	}
}

// checkRun sends one ping at a time, so that a stopped run's pipe never fills.
func (w *Watcher[Undo]) checkRun(handler Handler[Undo]) {
	if w.silence == 0 {
		w.notify(notice{})
	}
	w.silence += tick
	if w.silence == Grace {
		handler.Stopped()
	}
	overdue := slices.ContainsFunc(w.faults, func(f watchedFault[Undo]) bool { return time.Since(f.due) >= Grace })
	if overdue && w.silence >= Grace && !w.acted && w.ending == nil {
		w.endFaults(handler)
	}
}

// endFaults ends them all, and not only those that are overdue: one fault can stand in the way
// of another's undo, and a drill without its load shows nothing.
func (w *Watcher[Undo]) endFaults(handler Handler[Undo]) {
	ending := make(chan string)
	w.acted, w.ending = true, ending
	w.notify(notice{})
	// The run's commands go on while it is stopped. One could inject after the undo, or be a second undo.
	w.killCommands()
	var faults []Fault[Undo]
	for _, f := range w.faults {
		faults = append(faults, f.Fault)
	}
	go func() {
		defer close(ending)
		handler.End(faults, func(step string) { ending <- step })
	}()
}

// Ending reports whether End was still running when Watch returned.
func (w *Watcher[Undo]) Ending() bool { return w.ending != nil }

// FinishEnding waits for End, after Watch has returned.
func (w *Watcher[Undo]) FinishEnding() {
	for more := w.ending != nil; more; {
		_, more = <-w.ending
	}
}

func (w *Watcher[Undo]) answer() {
	for _, step := range w.waiting {
		n := notice{Answer: step}
		if at, ended := w.endedAt[step]; ended {
			n.EndedAgo = new(time.Since(at))
		}
		w.notify(n)
	}
	w.waiting = nil
}

func (w *Watcher[Undo]) notify(n notice) {
	n.Undoing = w.ending != nil
	_ = w.notices.Encode(n) // if the run is dead, the other pipe says so
}

func (w *Watcher[Undo]) killCommands() {
	for pid := range w.commands {
		killGroup(pid)
	}
	clear(w.commands)
}
