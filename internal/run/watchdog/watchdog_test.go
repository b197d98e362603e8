package watchdog

import (
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func undoOf(step string) fault.Undo { return fault.FillerUndo(control.Filler{Mark: step}) }

// events is a Handler that notes what it is asked. Ending a fault takes a second.
type events chan string

func (e events) Stopped() { e <- "stopped" }
func (e events) Resumed() { e <- "resumed" }

func (e events) End(faults []journal.Fault, ended func(string)) {
	for _, f := range faults {
		time.Sleep(time.Second)
		if reflect.DeepEqual(f.Undo, undoOf(f.Step)) {
			e <- "undo " + f.Step
		}
		ended(f.Step)
	}
}

func (e events) want(t *testing.T, after time.Duration, want ...string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	var got []string
	for len(e) > 0 {
		got = append(got, <-e)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// buffered is a pipe with room in it, as the system's has. Nothing is read while its gate is empty.
type buffered struct {
	lines chan []byte
	gate  chan struct{}
}

func newBuffered() buffered {
	b := buffered{make(chan []byte, 100), make(chan struct{}, 1)}
	b.open()
	return b
}

func (b buffered) open() { b.gate <- struct{}{} }
func (b buffered) shut() { <-b.gate }

func (b buffered) Write(line []byte) (int, error) {
	b.lines <- slices.Clone(line)
	return len(line), nil
}

func (b buffered) Read(into []byte) (int, error) {
	line, more := <-b.lines
	if !more {
		return 0, io.EOF
	}
	b.shut()
	b.open()
	return copy(into, line), nil
}

func (b buffered) Close() error { return nil }

// watched runs both sides in virtual time. The run is stopped while toRun is shut.
func watched(t *testing.T, test func(t *testing.T, run *Watchdog, toRun buffered, seen events)) {
	synctest.Test(t, func(t *testing.T) {
		toWatcher, toRun, seen := newBuffered(), newBuffered(), make(events, 100)
		go func() {
			defer close(toRun.lines)
			watcher, _, err := Accept(toWatcher, toRun)
			if err != nil || watcher.Watch(seen) {
				t.Errorf("the run was taken for killed: %v", err)
			}
		}()
		run, err := handshake(toWatcher, toRun, Job{})
		if err != nil {
			t.Fatal(err)
		}
		defer run.tell(message{Dismissed: true})
		test(t, run, toRun, seen)
	})
}

func TestARunThatAnswersIsLeftAlone(t *testing.T) {
	watched(t, func(t *testing.T, run *Watchdog, _ buffered, seen events) {
		run.Expect("a", undoOf("a"), time.Second)
		seen.want(t, time.Hour)
		if _, ended := run.Await("a"); ended {
			t.Error("the fault was ended")
		}
	})
}

func TestAStoppedRunsFaultsEndOnceOneIsOverdue(t *testing.T) {
	watched(t, func(t *testing.T, run *Watchdog, toRun buffered, seen events) {
		run.Expect("done", undoOf("done"), 0)
		run.Undone("done")
		run.Expect("a", undoOf("a"), time.Second)
		run.Expect("b", undoOf("b"), time.Hour)
		run.Expect("a", undoOf("a"), time.Minute)
		toRun.shut()
		seen.want(t, time.Minute+Grace-tick, "stopped")
		seen.want(t, time.Minute, "undo a", "undo b")
		toRun.open()
		if ago, ended := run.Await("a"); !ended || (ago-59*time.Second).Abs() > time.Second {
			t.Errorf("ended %v, %v ago", ended, ago)
		}
		seen.want(t, time.Second, "resumed")

		// The run may have injected after that undo, so a second stop gets a second one.
		run.Undone("b")
		toRun.shut()
		seen.want(t, time.Minute, "stopped", "undo a")
		toRun.open()
	})
}

func TestAResumedRunWaitsForTheWatchdog(t *testing.T) {
	watched(t, func(t *testing.T, run *Watchdog, toRun buffered, seen events) {
		for _, step := range strings.Split("abcde", "") {
			run.Expect(step, undoOf(step), 0)
		}
		toRun.shut()
		seen.want(t, Grace+2*tick, "stopped")
		toRun.open()
		run.Await("a")
		seen.want(t, 0, "resumed", "undo a", "undo b", "undo c", "undo d", "undo e")
	})
}

func TestAWatchdogThatIsStoppedDoesNotHoldUpAnUndo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		toRun := newBuffered()
		defer close(toRun.lines)
		_ = json.NewEncoder(toRun).Encode(notice{})
		run, err := handshake(newBuffered(), toRun, Job{})
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		if _, ended := run.Await("a"); ended || time.Since(start) > Grace {
			t.Errorf("ended %v, after %v", ended, time.Since(start))
		}
	})
}
