// Package watchdog keeps a second process that notices when a run is killed or suspended.
//
// The run holds one end of a pipe and the watchdog reads the other. However the
// run ends, the system closes its end, and the watchdog acts unless it was dismissed.
// A run that is suspended, as by Ctrl-Z, keeps its end open, but answers no ping.
package watchdog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// tick is the unit of every wait here. Waits count ticks and do not read the
// clock, so that time in which the waiter itself was suspended does not count.
const tick = 250 * time.Millisecond

// Job is what a watchdog needs in order to undo, also while the run keeps it out of the journal.
type Job struct {
	Dir         string
	Permissions connect.Permissions
	// Header is the journal's, but with the typed credentials that are masked there.
	Header journal.Header
	// Run is the run's process id, and Locks counts the files that the watchdog inherits from it.
	Run, Locks int
}

// message is what the run tells the watchdog after its job. An empty one answers a ping.
type message struct {
	// Command is the process id of a command that has begun, or has Ended.
	Command int  `json:"command,omitempty"`
	Ended   bool `json:"ended,omitempty"`
	// Fault should be undone within Left.
	Fault *journal.Fault `json:"fault,omitempty"`
	Left  time.Duration  `json:"left,omitempty"`
	// Undone is a step that needs no more watching.
	Undone string `json:"undone,omitempty"`
	// Await is a step that waits for an answer.
	Await     string `json:"await,omitempty"`
	Dismissed bool   `json:"dismissed,omitempty"`
}

// notice is what the watchdog tells the run. An empty one is a ping.
type notice struct {
	// Undoing says that answers will be late, because the watchdog is ending the run's faults.
	Undoing bool `json:"undoing,omitempty"`
	// Answer is the step that may go on. If the watchdog ended its fault, it did so EndedAgo.
	Answer   string         `json:"answer,omitempty"`
	EndedAgo *time.Duration `json:"ended_ago,omitempty"`
}

// Watchdog is the run's side. It is safe for concurrent use.
type Watchdog struct {
	process *exec.Cmd
	pipeMu  sync.Mutex
	pipe    io.WriteCloser

	// gone is closed when the watchdog's process has ended.
	gone    chan struct{}
	mu      sync.Mutex
	undoing bool
	waiting map[string]chan notice
}

// Start runs this program with args, which must lead to Accept, and waits until that has the
// job. That may hold secrets: a pipe, unlike a command line, is seen by nobody else.
// The watchdog keeps the locks' files open for as long as it lives.
func Start(args []string, job Job, locks []*os.File) (*Watchdog, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(self, args...)
	detach(process)
	process.ExtraFiles = locks
	pipe, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	notices, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, err
	}
	w, err := handshake(pipe, notices, job)
	if err != nil {
		return nil, errors.Join(errors.New("it did not answer"), err, process.Process.Kill(), process.Wait())
	}
	w.process = process
	return w, nil
}

// handshake sends the job, and waits for the first notice.
func handshake(pipe io.WriteCloser, from io.Reader, job Job) (*Watchdog, error) {
	if err := json.NewEncoder(pipe).Encode(job); err != nil {
		return nil, err
	}
	notices := json.NewDecoder(from)
	if err := notices.Decode(&notice{}); err != nil {
		return nil, err
	}
	w := &Watchdog{pipe: pipe, gone: make(chan struct{}), waiting: map[string]chan notice{}}
	go w.listen(notices)
	return w, nil
}

func (w *Watchdog) listen(notices *json.Decoder) {
	defer close(w.gone)
	for {
		var n notice
		if notices.Decode(&n) != nil {
			return
		}
		w.mu.Lock()
		w.undoing = n.Undoing
		answer := w.waiting[n.Answer]
		delete(w.waiting, n.Answer)
		w.mu.Unlock()
		if answer != nil {
			answer <- n
		}
		w.tell(message{})
	}
}

func (w *Watchdog) tell(m message) {
	w.pipeMu.Lock()
	defer w.pipeMu.Unlock()
	_ = json.NewEncoder(w.pipe).Encode(m) // if it is gone, the journal still serves "undo"
}

// Track tells of a command that has begun or ended. One that outlived the run
// could inject its fault after the undo.
func (w *Watchdog) Track(pid int, ended bool) {
	w.tell(message{Command: pid, Ended: ended})
}

// Expect says that the step's fault should be undone within left. A later call replaces it.
func (w *Watchdog) Expect(step string, undo fault.Undo, left time.Duration) {
	w.tell(message{Fault: &journal.Fault{Step: step, Undo: undo}, Left: left})
}

// Undone says that the run has undone the step's fault.
func (w *Watchdog) Undone(step string) { w.tell(message{Undone: step}) }

// Await returns once the watchdog is not undoing anything, and says whether it has ended the step's
// fault, and how long ago. A watchdog that is dead or suspended itself does not hold the run up for long.
func (w *Watchdog) Await(step string) (ago time.Duration, ended bool) {
	const patience = 2 * time.Second
	answer := make(chan notice, 1)
	w.mu.Lock()
	w.waiting[step] = answer
	w.mu.Unlock()
	w.tell(message{Await: step})
	for waited := time.Duration(0); waited < patience || w.isUndoing(); waited += tick {
		select {
		case n := <-answer:
			if n.EndedAgo == nil {
				return 0, false
			}
			return *n.EndedAgo, true
		case <-w.gone:
			return 0, false
		case <-time.After(tick):
		}
	}
	return 0, false
}

func (w *Watchdog) isUndoing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.undoing
}

// Dismiss ends the watchdog without its acting.
func (w *Watchdog) Dismiss() {
	w.tell(message{Dismissed: true})
	_, _ = w.pipe.Close(), w.process.Wait()
}

// Grace is how long a run must be silent to count as suspended, and how far a fault may then outlive its span.
// A run that is only slow to undo still answers, and is left alone.
const Grace = 3 * time.Second

// Handler is what the watchdog does about a suspended run.
type Handler interface {
	Stopped()
	Resumed()
	// End undoes the faults, which are in the order of injection, and calls ended for each that it could.
	// It runs beside the other methods.
	End(faults []journal.Fault, ended func(step string))
}

// Watcher is the watchdog's side.
type Watcher struct {
	messages *json.Decoder
	notices  *json.Encoder

	commands map[int]bool
	faults   []watchedFault
	// silence is how long the last ping has gone unanswered.
	silence time.Duration
	// acted is set once the faults have been ended in this silence. They stay on the list:
	// a run that was suspended just before an injection makes it when it resumes.
	acted bool
	// ending is not nil while End runs. It gets each step that was ended, and is then closed.
	ending  chan string
	endedAt map[string]time.Time
	// waiting has the steps that are owed an answer.
	waiting []string
}

type watchedFault struct {
	journal.Fault
	due time.Time
}

// Accept reads the job that Start sent.
func Accept(in io.Reader, out io.Writer) (w *Watcher, job Job, err error) {
	w = &Watcher{messages: json.NewDecoder(in), notices: json.NewEncoder(out), commands: map[int]bool{}, endedAt: map[string]time.Time{}}
	if err := w.messages.Decode(&job); err != nil {
		return nil, job, fmt.Errorf("the watchdog got no orders: %w", err)
	}
	return w, job, w.notices.Encode(notice{})
}

// Watch returns when the run has ended, and has ended the run's commands by then if it was killed.
// End may still be running.
func (w *Watcher) Watch(handler Handler) (killed bool) {
	messages := make(chan message)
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

func (w *Watcher) read(messages chan<- message) {
	defer close(messages)
	for {
		var m message
		if w.messages.Decode(&m) != nil {
			return
		}
		messages <- m
		if m.Dismissed {
			return
		}
	}
}

func (w *Watcher) receive(m message, handler Handler) {
	if w.silence >= Grace {
		handler.Resumed()
	}
	w.silence, w.acted = 0, false
	switch {
	case m.Ended:
		delete(w.commands, m.Command)
	case m.Command > 1 && w.ending != nil:
		// The run was suspended between Await and this command, which may be the very undo that is running here.
		command.KillWithChildren(m.Command)
	case m.Command > 1:
		w.commands[m.Command] = true
	case m.Fault != nil:
		watched := watchedFault{*m.Fault, time.Now().Add(m.Left)}
		at := slices.IndexFunc(w.faults, func(f watchedFault) bool { return f.Step == watched.Step })
		if at < 0 {
			w.faults = append(w.faults, watched)
		} else {
			w.faults[at] = watched
		}
	case m.Undone != "":
		w.faults = slices.DeleteFunc(w.faults, func(f watchedFault) bool { return f.Step == m.Undone })
	case m.Await != "":
		w.waiting = append(w.waiting, m.Await)
	}
}

// checkRun sends one ping at a time, so that a suspended run's pipe never fills.
func (w *Watcher) checkRun(handler Handler) {
	if w.silence == 0 {
		w.notify(notice{})
	}
	w.silence += tick
	if w.silence == Grace {
		handler.Stopped()
	}
	overdue := slices.ContainsFunc(w.faults, func(f watchedFault) bool { return time.Since(f.due) >= Grace })
	if overdue && w.silence >= Grace && !w.acted && w.ending == nil {
		w.endFaults(handler)
	}
}

// endFaults ends them all, and not only those that are overdue: one fault can stand in the way
// of another's undo, and a drill without its load shows nothing.
func (w *Watcher) endFaults(handler Handler) {
	ending := make(chan string)
	w.acted, w.ending = true, ending
	w.notify(notice{})
	// The run's commands go on while it is suspended. One could inject after the undo, or be a second undo.
	w.killCommands()
	var faults []journal.Fault
	for _, f := range w.faults {
		faults = append(faults, f.Fault)
	}
	go func() {
		defer close(ending)
		handler.End(faults, func(step string) { ending <- step })
	}()
}

// Ending reports whether End was still running when Watch returned.
func (w *Watcher) Ending() bool { return w.ending != nil }

// FinishEnding waits for End, after Watch has returned.
func (w *Watcher) FinishEnding() {
	for more := w.ending != nil; more; {
		_, more = <-w.ending
	}
}

func (w *Watcher) answer() {
	for _, step := range w.waiting {
		n := notice{Answer: step}
		if at, ended := w.endedAt[step]; ended {
			n.EndedAgo = new(time.Since(at))
		}
		w.notify(n)
	}
	w.waiting = nil
}

func (w *Watcher) notify(n notice) {
	n.Undoing = w.ending != nil
	_ = w.notices.Encode(n) // if the run is dead, the other pipe says so
}

func (w *Watcher) killCommands() {
	for pid := range w.commands {
		command.KillWithChildren(pid)
	}
	clear(w.commands)
}
