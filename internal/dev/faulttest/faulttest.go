// Package faulttest runs chaos steps on real servers, and lets a test act as the process that undoes one.
package faulttest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// Journal keeps the undo of one step, as JSON.
type Journal struct{ Text []byte }

// Pending implements fault.Journal.
func (j *Journal) Pending(_ string, undo fault.Undo) (err error) {
	j.Text, err = json.Marshal(undo)
	return err
}

// Done implements fault.Journal.
func (*Journal) Done(string) {}

// Run carries out one step, and returns its last state. If midway is given, it is called once the fault is confirmed,
// with the undo as another process would read it, and the run then stops. An instant fault has an empty undo.
func Run(t *testing.T, system control.System, step fault.Step, midway func(fault.Undo)) (last results.Step) {
	t.Helper()
	plan, err := fault.Prepare([]fault.Step{step}, system)
	if err != nil {
		t.Fatal(err)
	}
	journal := &Journal{}
	plan.UseJournal(journal)
	wall := clock.NewReal()
	// The step waits for midway, which runs on the test's goroutine so that it can end the test.
	stop, confirmed := wall.NewEvent(), make(chan struct{})
	go func() {
		defer close(confirmed)
		plan.Run(wall, time.Minute, stop, func(state results.Step) {
			last = state
			if state.Confirmed && midway != nil && !stop.Fired() {
				confirmed <- struct{}{}
				stop.Wait(clock.Forever)
			}
		})
	}()
	defer stop.Fire()
	for range confirmed {
		var undo fault.Undo
		if journal.Text != nil && json.Unmarshal(journal.Text, &undo) != nil {
			t.Fatalf("the undo %s cannot be read back", journal.Text)
		}
		midway(undo)
		stop.Fire()
	}
	return last
}
