// Package watchdog keeps a second process that notices when a run is killed or stopped.
//
// The run holds one end of a pipe and the watchdog reads the other. However the
// run ends, the system closes its end, and the watchdog acts unless it was dismissed.
// A run that is stopped, as by Ctrl-Z, keeps its end open, but answers no ping.
package watchdog

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// tick is the unit of every wait here. Waits count ticks and do not read the
// clock, so that time in which the waiter itself was stopped does not count.
const tick = 250 * time.Millisecond

// Fault is a chaos step that may be in force, and what ends it.
type Fault[Undo any] struct {
	Step string
	Undo Undo
}

// message is what the run tells the watchdog after its orders. An empty one answers a ping.
type message[Undo any] struct {
	// Command is the process id of a command that has begun, or has Ended.
	Command int  `json:"command,omitempty"`
	Ended   bool `json:"ended,omitempty"`
	// Fault should be undone within Left.
	Fault *Fault[Undo]  `json:"fault,omitempty"`
	Left  time.Duration `json:"left,omitempty"`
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
type Watchdog[Undo any] struct {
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
// orders. They may hold secrets: a pipe, unlike a command line, is seen by nobody else.
// The watchdog keeps the held files open for as long as it lives.
func Start[Undo, Orders any](args []string, orders Orders, held ...*os.File) (*Watchdog[Undo], error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(self, args...)
	detach(process)
	process.ExtraFiles = held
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
	w, err := brief[Undo](pipe, notices, orders)
	if err != nil {
		return nil, errors.Join(errors.New("it did not answer"), err, process.Process.Kill(), process.Wait())
	}
	w.process = process
	return w, nil
}

// brief sends the orders, and waits for the first notice.
func brief[Undo, Orders any](pipe io.WriteCloser, from io.Reader, orders Orders) (*Watchdog[Undo], error) {
	if err := json.NewEncoder(pipe).Encode(orders); err != nil {
		return nil, err
	}
	notices := json.NewDecoder(from)
	if err := notices.Decode(&notice{}); err != nil {
		return nil, err
	}
	w := &Watchdog[Undo]{pipe: pipe, gone: make(chan struct{}), waiting: map[string]chan notice{}}
	go w.listen(notices)
	return w, nil
}

func (w *Watchdog[Undo]) listen(notices *json.Decoder) {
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
		w.tell(message[Undo]{})
	}
}

func (w *Watchdog[Undo]) tell(m message[Undo]) {
	w.pipeMu.Lock()
	defer w.pipeMu.Unlock()
	_ = json.NewEncoder(w.pipe).Encode(m) // if it is gone, the journal still serves "undo"
}

// Track tells of a command that has begun or ended. One that outlived the run
// could inject its fault after the undo.
func (w *Watchdog[Undo]) Track(pid int, ended bool) {
	w.tell(message[Undo]{Command: pid, Ended: ended})
}

// Expect says that the step's fault should be undone within left. A later call replaces it.
func (w *Watchdog[Undo]) Expect(step string, undo Undo, left time.Duration) {
	w.tell(message[Undo]{Fault: &Fault[Undo]{step, undo}, Left: left})
}

// Undone says that the run has undone the step's fault.
func (w *Watchdog[Undo]) Undone(step string) { w.tell(message[Undo]{Undone: step}) }

// Await returns once the watchdog is not undoing anything, and says whether it has ended the step's
// fault, and how long ago. A watchdog that is dead or stopped itself does not hold the run up for long.
func (w *Watchdog[Undo]) Await(step string) (ago time.Duration, ended bool) {
	const patience = 2 * time.Second
	answer := make(chan notice, 1)
	w.mu.Lock()
	w.waiting[step] = answer
	w.mu.Unlock()
	w.tell(message[Undo]{Await: step})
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

func (w *Watchdog[Undo]) isUndoing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.undoing
}

// Dismiss ends the watchdog without its acting.
func (w *Watchdog[Undo]) Dismiss() {
	w.tell(message[Undo]{Dismissed: true})
	_, _ = w.pipe.Close(), w.process.Wait()
}
