// Package watchdog keeps a second process that notices when a run is killed.
//
// The run holds one end of a pipe and the watchdog reads the other. However the
// run ends, the system closes its end, and the watchdog acts unless it was dismissed.
package watchdog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

const ready = "ready\n"

// message is what the run tells the watchdog after its orders.
type message struct {
	// Command is the process id of a command that has begun, or has Ended.
	Command   int  `json:"command,omitempty"`
	Ended     bool `json:"ended,omitempty"`
	Dismissed bool `json:"dismissed,omitempty"`
}

// Watchdog is the run's side. It is safe for concurrent use.
type Watchdog struct {
	process *exec.Cmd
	mu      sync.Mutex
	pipe    io.WriteCloser
}

// Start runs this program with args, which must lead to Watch, and waits until that has the
// orders. They may hold secrets: a pipe, unlike a command line, is seen by nobody else.
// The watchdog keeps the held files open for as long as it lives.
func Start[Orders any](args []string, orders Orders, held ...*os.File) (*Watchdog, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &Watchdog{process: exec.Command(self, args...)}
	detach(w.process)
	w.process.ExtraFiles = held
	if w.pipe, err = w.process.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := w.process.StdoutPipe()
	if err == nil {
		err = w.process.Start()
	}
	if err != nil {
		return nil, err
	}
	if err = json.NewEncoder(w.pipe).Encode(orders); err == nil {
		if answer, _ := bufio.NewReader(answers).ReadString('\n'); answer == ready {
			return w, nil
		}
	}
	return nil, errors.Join(errors.New("it did not answer"), err, w.process.Process.Kill(), w.process.Wait())
}

func (w *Watchdog) tell(m message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = json.NewEncoder(w.pipe).Encode(m) // if it is gone, the journal still serves "undo"
}

// Track tells of a command that has begun or ended. One that outlived the run
// could inject its fault after the undo.
func (w *Watchdog) Track(pid int, ended bool) { w.tell(message{Command: pid, Ended: ended}) }

// Dismiss ends the watchdog without its acting.
func (w *Watchdog) Dismiss() {
	w.tell(message{Dismissed: true})
	_, _ = w.pipe.Close(), w.process.Wait()
}

// Watch is the watchdog's side. It returns when the run has ended, and has ended
// the run's commands by then if it was killed.
func Watch[Orders any](in io.Reader, out io.Writer) (orders Orders, killed bool, err error) {
	messages := json.NewDecoder(in)
	if err := messages.Decode(&orders); err != nil {
		return orders, false, fmt.Errorf("the watchdog got no orders: %w", err)
	}
	if _, err := io.WriteString(out, ready); err != nil {
		return orders, false, err
	}
	running := map[int]bool{}
	for {
		var m message
		switch err := messages.Decode(&m); {
		case err != nil:
			for pid := range running {
				killGroup(pid)
			}
			return orders, true, nil
		case m.Dismissed:
			return orders, false, nil
		case m.Ended:
			delete(running, m.Command)
		case m.Command > 1:
			running[m.Command] = true
		}
	}
}
