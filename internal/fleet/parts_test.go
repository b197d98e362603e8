package fleet

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// handClock moves only when told to.
type handClock struct {
	clock.Clock
	now time.Duration
}

func (c *handClock) Now() time.Duration { return c.now }

func TestTheTrueOffsetIsWithinTheUncertainty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string, from, to time.Duration) time.Duration {
			return time.Duration(rapid.Int64Range(int64(from), int64(to)).Draw(t, name))
		}
		own, truth := &handClock{}, draw("offset", -time.Hour, time.Hour)
		read := func() (time.Duration, error) {
			own.now += draw("there", 0, 50*time.Millisecond)
			theirs := own.now - truth
			own.now += draw("back", 0, 50*time.Millisecond)
			return theirs, nil
		}
		first, _ := measure(own, read)
		if (first.Ahead - truth).Abs() > first.Uncertainty {
			t.Fatalf("measured %+v of %s", first, truth)
		}
		truth += draw("drift", 200*time.Millisecond, time.Second)
		later, _ := measure(own, read)
		if got := first.widen(first, later); got.Ahead != first.Ahead || (got.Ahead-truth).Abs() > got.Uncertainty {
			t.Fatalf("after a drift to %s it is %+v", truth, got)
		}
	})
}

func TestNoFaultIsKeptOnceTheStandbyHasTakenOver(t *testing.T) {
	r := newRig(t, 2, readsOnly+changing, "duration=60s")
	r.spec.Timing.Silence = time.Hour
	at := func(index int) *node {
		n, err := newNode(Pod{Spec: r.spec, Index: index, Out: t.TempDir(), Listen: r.listen[index], Leader: r.listen[0], Standby: r.listen[1], Secrets: &secrets.Registry{}})
		r.must(err)
		return n
	}
	leading, d, hand := at(0), &standby{node: at(1)}, &handClock{}
	d.clock = hand
	routes := http.NewServeMux()
	routes.Handle(copyPath, forPods(d.trust, d.take))
	shut, err := d.serve(routes)
	r.must(err)
	defer shut()
	j, err := journal.Create(leading.dir, journal.Header{})
	r.must(err)
	defer j.Close()
	stopped := leading.clock.NewEvent()
	m := startMirror(leading, func(string) { stopped.Fire() })
	defer m.close()
	j.Mirror(m.catchUp)

	r.must(j.Pending("first", fault.FillerUndo(control.Filler{})))
	if left := pendingIn(d.dir, ""); len(left.Faults) != 1 || d.takeOver() {
		t.Fatalf("the standby should stand by with one fault, and has %v", left)
	}
	r.await("the lease to end", func() bool {
		d.mu.Lock()
		hand.now += 2 * time.Hour
		d.mu.Unlock()
		return d.takeOver()
	})
	if err := j.Pending("second", fault.FillerUndo(control.Filler{})); !errors.Is(err, errNoStandby) || !stopped.Wait(patience) {
		t.Errorf("the second fault gave %v; stopped: %t", err, stopped.Fired())
	}
}

func TestOnlyTheProfilesVariablesTravel(t *testing.T) {
	t.Setenv("DRILL_TOKEN", "open-sesame")
	t.Setenv("DRILL_UNUSED", "not-for-pods")
	r := newRig(t, 1, readsOnly+"# ${env:DRILL_UNUSED}\n", `target.headers={Authorization: "Bearer ${env:DRILL_TOKEN}"}`)
	if env := r.spec.Env; len(env) != 1 || env["DRILL_TOKEN"] != "open-sesame" || r.spec.Pods != 1 {
		t.Errorf("%d pods get %v", r.spec.Pods, env)
	}
}

func TestABrokenSpecIsRefused(t *testing.T) {
	for _, text := range []string{"", "[]", "{}", `{"secret": "s", "workers": 2, "pods": 1}`} {
		path := filepath.Join(t.TempDir(), "spec.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadSpec(path)
		wantWords(t, err, "does not describe a run")
	}
}
