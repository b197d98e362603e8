package fault_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/faulttest"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/pgstore"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/results"
)

// undoMidway runs the step and, once it is confirmed, does what another process
// would: it applies the saved undo twice, each time on a fresh system.
func undoMidway(t *testing.T, system control.System, s fault.Step, fresh func() control.System, inForce func() bool) (undo fault.Undo) {
	t.Helper()
	last := faulttest.Run(t, system, s, func(saved fault.Undo) {
		undo = saved
		text, err := json.Marshal(undo)
		if err != nil || !inForce() || strings.Contains(string(text), "s3cret") {
			t.Errorf("saved %s, %v; in force: %v", text, err, inForce())
		}
		for range 2 {
			if err := undo.Apply(fresh()); err != nil || inForce() {
				t.Errorf("applying %s: %v; in force: %v", text, err, inForce())
			}
		}
	})
	t.Logf("%+v", last)
	wantClean(t, last)
	return undo
}

func pauseReplica(name string, at, length time.Duration) fault.Step {
	return step(name, "pause-replication", at, length)
}

func slowQueries(queryTime, length time.Duration) fault.Step {
	return with(step("slow", "slow-database", 0, length), func(s *fault.Step) { s.QueryTime = queryTime })
}

func TestPauseStacksOnLag(t *testing.T) {
	for pauseFor, want := range map[time.Duration][]string{
		3 * second:  {"2s delay 200ms", "5s paused true", "8s paused false", "10s delay 0s"},
		45 * second: {"2s delay 200ms", "5s paused true", "10s delay 0s", "50s paused false"},
	} {
		f := newFake()
		got := f.run(t, never, lag("lag", 200*ms, 2*second, 8*second), pauseReplica("pause", 5*second, pauseFor))
		wantChanges(t, f, want...)
		wantClean(t, got["lag"])
		wantClean(t, got["pause"])
	}
	for want, steps := range map[string][]fault.Step{
		`1.at: step "a" acts on the replica until 9s`:  {pauseReplica("a", 0, 9*second), lag("b", 200*ms, 5*second, 9*second)},
		`1.at: step "a" acts on the replica until 8s`:  {pauseReplica("a", 0, 8*second), pauseReplica("b", 5*second, 9*second)},
		`1.at: step "a" must be confirmed before`:      {lag("a", second, 0, 9*second), pauseReplica("b", 2*second, 9*second)},
		`2.at: step "a" acts on the replica until 25s`: {lag("a", second, 0, 9*second), pauseReplica("b", 5*second, 20*second), lag("c", second, 10*second, 9*second)},
	} {
		_, err := fault.Prepare(steps, newFake().system())
		wantRefusal(t, err, want)
	}
}

func TestPauseThatChangesNothingIsNotConfirmed(t *testing.T) {
	f := newFake()
	f.noOp = true
	got := f.run(t, never, pauseReplica("x", 2*second, 5*second))["x"]
	wantProblem(t, got, "still applies commits")
	if got.Confirmed {
		t.Errorf("got %+v", got)
	}
}

func TestReplicaPausedByAnotherStaysPaused(t *testing.T) {
	f := newFake()
	steps := []fault.Step{pauseReplica("x", 2*second, 5*second)}
	plan, err := fault.Prepare(steps, f.system())
	if err != nil {
		t.Fatal(err)
	}
	f.paused = true
	got, err := f.runPlan(plan, never)
	if err != nil || got["x"].Confirmed {
		t.Errorf("got %+v, %v", got, err)
	}
	wantProblem(t, got["x"], "paused already")
	wantChanges(t, f)
	_, err = fault.Prepare(steps, f.system())
	wantRefusal(t, err, "0.type: cannot pause the replica: it is paused already")
}

// oneProduct is a catalog of the product "1".
type oneProduct struct{}

func (oneProduct) Len() int64                   { return 1 }
func (oneProduct) ID(int64) string              { return "1" }
func (oneProduct) Rank(id string) (int64, bool) { return 1, id == "1" }

type deafDatabase struct{ control.ShopDatabase }

func (deafDatabase) SetQueryTime(time.Duration) {}

func TestDatabaseFaultsReachTheModel(t *testing.T) {
	f := newFake()
	database := model.NewDatabase(f.clock, shop.DatabaseConfig{QueryTime: shop.QueryTime{Median: 20 * ms}}, oneProduct{})
	plan, err := fault.Prepare([]fault.Step{slowQueries(200*ms, 5*second), pauseReplica("pause", 0, 5*second)},
		control.System{Replica: database, ShopDatabase: database})
	if err != nil {
		t.Fatal(err)
	}
	read := func(at, wantTime time.Duration, wantNew bool) {
		f.clock.Sleep(at - f.clock.Now())
		if product, _ := database.Read(shop.Replica, "1"); (product.Price == 7) != wantNew || f.clock.Now()-at != wantTime {
			t.Errorf("at %v, read %+v in %v", at, product, f.clock.Now()-at)
		}
	}
	got := map[string]results.Step{}
	if err := f.clock.Run(func() {
		f.clock.Go(func() { plan.Run(f.clock, time.Minute, f.clock.NewEvent(), func(s results.Step) { got[s.Name] = s }) })
		f.clock.Sleep(second)
		_, _ = database.SetPrice("1", 7)
		read(4*second, 200*ms, false)
		read(6*second, 20*ms, true)
	}); err != nil {
		t.Fatal(err)
	}
	wantClean(t, got["slow"])
	wantClean(t, got["pause"])

	f = newFake()
	deaf := control.System{ShopDatabase: deafDatabase{model.NewDatabase(f.clock, shop.DatabaseConfig{QueryTime: shop.QueryTime{Median: 20 * ms}}, oneProduct{})}}
	plan, err = fault.Prepare([]fault.Step{slowQueries(200*ms, 5*second)}, deaf)
	if err != nil {
		t.Fatal(err)
	}
	got, err = f.runPlan(plan, never)
	if err != nil || got["slow"].Confirmed {
		t.Errorf("got %+v, %v", got, err)
	}
	wantProblem(t, got["slow"], "a query takes only 20ms")
}

func TestRealDatabaseFaults(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	keep(t, postgres, err)
	connect := func() control.System {
		replica, err := pgctl.Open(driver.DatabaseConfig{Primary: postgres.PrimaryDSN, Replica: postgres.ReplicaDSN})
		keep(t, replica, err)
		return control.System{Replica: replica}
	}
	system := connect()

	before := control.Delay{Length: 15 * ms, Override: true}
	if err := system.Replica.SetDelay(before); err != nil {
		t.Fatal(err)
	}
	delayed := func() bool {
		delay, err := system.Replica.Delay()
		return delay != before || err != nil
	}
	undoMidway(t, system, lag("lag", 300*ms, 0, 20*second), connect, delayed)

	got := runReal(t, system, lag("lag", 200*ms, 0, 3*second), pauseReplica("pause", 2*second, 3*second))
	wantClean(t, got["lag"])
	wantClean(t, got["pause"])
	if delayed() {
		t.Error("the delay was not restored")
	}

	if err := pgstore.Seed(t.Context(), postgres.PrimaryDSN, oneProduct{}); err != nil {
		t.Fatal(err)
	}
	if err := postgres.WaitForReplay(t.Context()); err != nil {
		t.Fatal(err)
	}
	store, err := pgstore.Open(t.Context(), postgres.PrimaryDSN, postgres.ReplicaDSN, shop.DatabaseConfig{Connections: 1, QueryTime: shop.QueryTime{Median: 5 * ms}})
	keep(t, store, err)
	inProcess := control.System{ShopDatabase: store}
	undoMidway(t, inProcess, slowQueries(500*ms, 20*second), func() control.System { return inProcess }, func() bool {
		start := time.Now()
		_, err := store.Read(shop.Replica, "1")
		return time.Since(start) >= 500*ms || err != nil
	})
}
