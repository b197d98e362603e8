package fault_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// modelledSet is a control.ReplicaSet in virtual time.
type modelledSet struct {
	control.Replica
	clock clock.Clock
	all   []control.Replica
}

func (s *modelledSet) Replicas() []control.Replica                { return s.all }
func (s *modelledSet) PrimaryActivity() (control.Activity, error) { return control.Activity{}, nil }

func (s *modelledSet) Together(tasks []func()) {
	group := clock.NewGroup(s.clock)
	for _, task := range tasks {
		group.Go(task)
	}
	group.Wait()
}

func newModelledSet(f *fake) *modelledSet {
	s := &modelledSet{clock: f.clock}
	for range 3 {
		s.all = append(s.all, model.NewDatabase(f.clock, shop.DatabaseConfig{}, oneProduct{}))
	}
	s.Replica = s.all[0]
	return s
}

func (s *modelledSet) delays() (delays []time.Duration) {
	for _, replica := range s.all {
		delay, _ := replica.Delay()
		delays = append(delays, delay.Length)
	}
	return delays
}

// runOnSet calls midway at 10s.
func runOnSet(t *testing.T, f *fake, set *modelledSet, midway func(), steps ...fault.Step) map[string]results.Step {
	t.Helper()
	plan, err := fault.Prepare(steps, control.System{Replica: set})
	succeed(t, err)
	got := map[string]results.Step{}
	succeed(t, f.clock.Run(func() {
		f.clock.Go(func() {
			f.clock.Sleep(10 * second)
			midway()
		})
		plan.Run(f.clock, time.Minute, f.clock.NewEvent(), func(s results.Step) { got[s.Name] = s })
	}))
	return got
}

func picking(s fault.Step, place int) fault.Step {
	return with(s, func(s *fault.Step) { s.Replica = &place })
}

func TestAStepCoversTheReplicasThatItPicks(t *testing.T) {
	all, brief := lag("a", 2*second, 2*second, 20*second), lag("b", second, 2*second, 20*second)
	for _, c := range []struct {
		steps []fault.Step
		want  []time.Duration
	}{
		{[]fault.Step{all}, []time.Duration{2 * second, 2 * second, 2 * second}},
		{[]fault.Step{picking(all, 2), picking(brief, 0)}, []time.Duration{second, 0, 2 * second}},
		{[]fault.Step{brief, picking(pauseReplica("pause", 8*second, 5*second), 1)}, []time.Duration{second, second, second}},
	} {
		f := newFake()
		set := newModelledSet(f)
		var during []time.Duration
		for _, s := range runOnSet(t, f, set, func() { during = set.delays() }, c.steps...) {
			wantClean(t, s)
		}
		if !slices.Equal(during, c.want) || slices.Max(set.delays()) != 0 {
			t.Errorf("got %v and then %v, want %v", during, set.delays(), c.want)
		}
	}
	_, err := fault.Prepare([]fault.Step{all, picking(brief, 1)}, control.System{Replica: newModelledSet(newFake())})
	wantRefusal(t, err, `1.at: step "a" acts on replica 1 until 22s`)
}

func TestAFaultMustHoldOnEveryReplica(t *testing.T) {
	s := lag("x", second, 2*second, 20*second)
	f := newFake()
	set := newModelledSet(f)
	set.all[1] = deafReplica{set.all[1]}
	got := runOnSet(t, f, set, func() {}, s)["x"]
	wantProblem(t, got, "not confirmed: replica 1: the replica is only")
	if got.Confirmed || slices.Max(set.delays()) != 0 {
		t.Errorf("got %+v, and delays of %v", got, set.delays())
	}

	f = newFake()
	set = newModelledSet(f)
	got = runOnSet(t, f, set, func() { _ = set.all[2].SetDelay(control.Delay{Length: 5 * second, Override: true}) }, s)["x"]
	wantProblem(t, got, "replica 2: someone else has set")
	if got.EndedEarlyAt == 0 || !got.Undone || !slices.Equal(set.delays(), []time.Duration{0, 0, 5 * second}) {
		t.Errorf("got %+v, and delays of %v", got, set.delays())
	}
}

func TestUndosOfSeveralReplicasStayReadable(t *testing.T) {
	server := func(engine, channel string) string {
		return `"replica":{"engine":"` + engine + `","cluster":"","name":"n",` + channel + `"address":"db:3306","started":"2026-01-02T03:04:05Z","seen":"2026-01-02T04:00:00Z"}`
	}
	maria, my := server("mariadb", ""), server("mysql", `"channel":"it's",`)
	const on, delay = "on the replica db:3306 (n), ", `"restore_delay":{"length":3000000000,"override":false},`
	for saved, byHand := range map[string]string{
		`{"resume_replay":true,` + maria + `,"others":[{"resume_replay":true,` + my + `,"place":1}]}`: on + "run: START SLAVE '' SQL_THREAD; and " +
			on + "run: START REPLICA SQL_THREAD FOR CHANNEL 'it''s';",
		`{` + delay + maria + `,"others":[{` + delay + my + `,"place":1}]}`: on + "run these one at a time: STOP SLAVE ''; CHANGE MASTER '' TO MASTER_DELAY = 3; " +
			"START SLAVE ''; and " + on + "run these one at a time: STOP REPLICA SQL_THREAD FOR CHANNEL 'it''s'; " +
			"CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 3 FOR CHANNEL 'it''s'; START REPLICA SQL_THREAD FOR CHANNEL 'it''s';",
	} {
		undo := parseUndo(t, saved)
		if again, err := json.Marshal(undo); err != nil || string(again) != saved || undo.ByHand() != byHand {
			t.Errorf("%s became %s, %v: %s", saved, again, err, undo.ByHand())
		}
		wantRefusal(t, undo.Apply(newFake().system()), "replica 1: database.replica lists fewer servers")
	}
}
