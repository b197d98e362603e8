package engine

import (
	"bytes"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const shelfRoutes = `
duration: 10s
target:
  url: http://127.0.0.1:1
  reads:
    product: {path: "/p/${id}", value: {json: price}}
  writes:
    add: {effect: create, path: "/p/${id}", body: '{"price": ${value}}', restore_from: product}
    drop: {effect: delete, path: "/p/${id}", restore_from: product}
    price: {path: "/p/${id}", body: '{"price": ${value}}', restore_from: product}
keys: {count: 2, format: "k${n}"}
`

const (
	addRoute = iota
	dropRoute
	priceRoute
)

func stocked() map[string]string { return map[string]string{"k1": "49", "k2": "50"} }

// shelf is a store whose keys come and go. Its reads show it as it was lag ago.
type shelf struct {
	clock       clock.Clock
	rows, shown map[string]string
	lag         time.Duration
	// status, if it returns one, answers in the store's place.
	status func(now time.Duration, request *target.Request) int
}

func (s *shelf) Do(request *target.Request, reply *target.Reply) {
	reply.Reset()
	s.clock.Sleep(time.Millisecond)
	if s.status != nil {
		reply.Status = s.status(s.clock.Now(), request)
	}
	if reply.Status == 0 {
		reply.Status = s.serve(request, reply)
	}
	if reply.Status != http.StatusOK && (!request.Absent || reply.Status != http.StatusNotFound) {
		reply.Fate, reply.Cause = results.Unexpected, target.StatusCause(reply.Status)
	}
}

func (s *shelf) serve(request *target.Request, reply *target.Reply) int {
	id := string(request.ID)
	_, exists := s.rows[id]
	switch {
	case !request.Write && s.shown[id] == "":
		return http.StatusNotFound
	case !request.Write:
		reply.Value, reply.HasValue = append(reply.Value, s.shown[id]...), true
		return http.StatusOK
	case request.Route == addRoute && exists:
		return http.StatusConflict
	case request.Route != addRoute && !exists:
		return http.StatusNotFound
	case request.Route == dropRoute:
		delete(s.rows, id)
	default:
		s.rows[id] = string(request.Value)
	}
	rows := maps.Clone(s.rows)
	s.clock.Go(func() { s.clock.Sleep(s.lag); s.shown = rows })
	return http.StatusOK
}

func (*shelf) Close() {}

// run returns what preflight refused, if anything. j may be nil.
func (s *shelf) run(t *testing.T, source string, j *journal.Journal) (o outcome, err error) {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(shelfRoutes+source), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	virtual := clock.NewVirtual()
	if s.rows == nil {
		s.rows = stocked()
	}
	s.clock, s.shown = virtual, maps.Clone(s.rows)
	var file bytes.Buffer
	if deadlock := virtual.Run(func() {
		o.left, err = prepareAndRun(p, testEnv(p, virtual, s), &file, run.NewStop(virtual), Options{Journal: j})
	}); deadlock != nil {
		t.Fatal(deadlock)
	}
	if err != nil {
		return o, err
	}
	o.Recording, err = results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	o.Judgement = assertions.Judge(o.Recording, p.Assertions)
	for _, cell := range o.Cells {
		o.total.Add(cell.Counts)
	}
	return o, nil
}

const (
	creating = `
workloads:
  - {name: reads, type: hot-key, key: new, absent: true, rate: 50/s, arrivals: even}
  - {name: launch, type: write, key: new, absent: true, at: 5s}
`
	deleting = `
workloads:
  - {name: reads, type: hot-key, key: k1, rate: 50/s, arrivals: even}
  - {name: withdraw, type: write, write: drop, key: k1, at: 5s}
`
	everyEffect = deleting + `
  - {name: reprice, type: write, key: k1, at: 1s}
  - {name: relaunch, type: write, write: add, key: k1, at: 7s}
  - {name: withdraw-too, type: write, write: drop, key: k2, at: 7s}
  - {name: launch, type: write, keys: [new, brief], absent: true, at: 2s}
  - {name: reprice-new, type: write, write: price, key: new, absent: true, at: 4s}
  - {name: recall, type: write, write: drop, key: brief, absent: true, at: 4s}
`
	boundStale  = "assertions: [{metric: stale_window, max: 1s}]"
	boundAbsent = "assertions: [{metric: false_absent, max: 0%}]"
)

func TestAbsenceIsJudgedLikeAValue(t *testing.T) {
	answer := func(status int, from, to time.Duration) func(time.Duration, *target.Request) int {
		return func(now time.Duration, request *target.Request) int {
			if request.Write || now < from || now >= to {
				return 0
			}
			return status
		}
	}
	const s, pass, fail = time.Second, assertions.Pass, assertions.Fail
	for name, c := range map[string]struct {
		shelf     shelf
		source    string
		verdict   assertions.Verdict
		low, high float64
		errors    int64
	}{
		"a prompt create":           {shelf{lag: s / 2}, creating + boundStale, pass, 0.45, 0.5, 0},
		"a late create":             {shelf{lag: 2 * s}, creating + boundStale, fail, 1.95, 2, 0},
		"a late delete":             {shelf{lag: 2 * s}, deleting + boundStale, fail, 1.95, 2, 0},
		"denied after its create":   {shelf{lag: 2 * s}, creating + boundAbsent, fail, 0.39, 0.41, 0},
		"a scope gives it grace":    {shelf{lag: 2 * s}, creating + "assertions: [{metric: false_absent, max: 0%, from: 7.1s}]", pass, 0, 0, 0},
		"denied before its create":  {shelf{}, creating + boundAbsent, pass, 0, 0, 0},
		"denied after its delete":   {shelf{}, deleting + boundAbsent, pass, 0, 0, 0},
		"denied before its delete":  {shelf{status: answer(404, 2*s, 3*s)}, deleting + boundAbsent, fail, 0.19, 0.21, 50},
		"which is an error too":     {shelf{status: answer(404, 2*s, 3*s)}, deleting + "assertions: [{metric: error_ratio, max: 1%}]", fail, 0.09, 0.11, 50},
		"denied and never written":  {shelf{status: answer(404, 2*s, 3*s)}, steadyReads + boundAbsent, fail, 0.09, 0.11, 100},
		"an error is not a denial":  {shelf{status: answer(503, 2*s, 3*s)}, steadyReads + boundAbsent, pass, 0, 0, 100},
		"only errors prove nothing": {shelf{status: answer(503, s/20, 20*s)}, steadyReads + boundAbsent, assertions.Inconclusive, 0, 0, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			o, err := c.shelf.run(t, c.source, nil)
			if err != nil {
				t.Fatal(err)
			}
			o.expect(t, c.verdict, c.low, c.high)
			if o.total.Errors() != c.errors || o.left.Any() || !maps.Equal(c.shelf.rows, stocked()) {
				t.Errorf("%d errors, want %d; left %v in %v", o.total.Errors(), c.errors, o.left, c.shelf.rows)
			}
		})
	}
}

func TestAbsenceOfEvidenceAfterARefusedCreate(t *testing.T) {
	s := shelf{status: func(_ time.Duration, request *target.Request) int {
		if request.Write && request.Route == dropRoute {
			t.Error("a key that the run did not create was deleted")
		}
		if request.Write {
			return http.StatusConflict
		}
		return 0
	}}
	if o, err := s.run(t, creating+boundAbsent, nil); err != nil || o.Verdict != assertions.Inconclusive {
		t.Errorf("got %v, %v", o.Results, err)
	}
}

func TestAbsenceIsCheckedBeforeACreate(t *testing.T) {
	s := shelf{rows: map[string]string{"new": "7"}}
	if _, err := s.run(t, creating, nil); err == nil || !strings.Contains(err.Error(), `"new" will be created`) || s.rows["new"] != "7" {
		t.Errorf("got %v, and %v", err, s.rows)
	}
}

func TestAbsenceAndPresenceAreRestored(t *testing.T) {
	var s shelf
	if o, err := s.run(t, everyEffect, nil); err != nil || o.total.Errors() > 0 || o.left.Any() || !maps.Equal(s.rows, stocked()) {
		t.Errorf("got %v with %v, and %v", err, o.total.Causes, s.rows)
	}
}

func TestAbsenceAndPresenceAreRestoredFromTheJournal(t *testing.T) {
	dir := t.TempDir()
	j, err := journal.Create(dir, journal.Header{})
	if err != nil {
		t.Fatal(err)
	}
	s := shelf{status: func(now time.Duration, request *target.Request) int {
		if request.Write && now > 10*time.Second {
			return http.StatusServiceUnavailable
		}
		return 0
	}}
	o, err := s.run(t, everyEffect, j)
	if err != nil || !strings.Contains(o.left.Error(), `"new" was not restored; delete "new", which did not exist before the run, as write route drop does`) || j.Close() != nil {
		t.Fatalf("got %v, and left %v", err, o.left)
	}
	j, pending, err := journal.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer j.Close()
	p, err := profile.Parse("p.yaml", []byte(shelfRoutes+everyEffect), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	// The second time, everything is already as it should be.
	for range 2 {
		virtual := clock.NewVirtual()
		s.clock, s.status = virtual, nil
		var left []results.Unrestored
		err := virtual.Run(func() {
			keys, _ := writes.Resume(p, writes.System{Clock: virtual, Target: &s}, j, pending)
			left = keys.Restore().Left
		})
		if err != nil || len(left) > 0 || !maps.Equal(s.rows, stocked()) {
			t.Errorf("got %v; left %v in %v", err, left, s.rows)
		}
	}
}

func TestAbsenceMistakesInAProfileAreRefused(t *testing.T) {
	for _, c := range []struct{ source, set, want string }{
		{creating, "target.writes.drop.effect=create", "nothing could take a create back"},
		{deleting, "target.writes.add.effect=update", "nothing could take a delete back"},
		{deleting, "target.writes.price.effect=create", "restore_with: add"},
		{deleting, "target.writes.drop.restore_with=price", `no write route "price" with effect: create`},
		{deleting, "target.writes.drop.body=${value}", "a delete has no ${value}"},
		{deleting, "workloads.withdraw.rate=1/s", "again and again"},
		{deleting, "workloads.withdraw.write=add", `"k1" exists`},
		{creating, "workloads.launch.write=price", "nothing to update"},
		{creating, "workloads.launch.key=k1", "one of the keys that exist"},
		{creating, "abort=[{metric: false_absent, max: 1%}]", "only after the run"},
		{"workloads: [{name: bot, type: enumeration, rate: 9/s}]\n" + boundAbsent, "seed=1", "the scope has none"},
	} {
		_, err := profile.Parse("p.yaml", []byte(shelfRoutes+c.source), profile.Options{Set: []string{c.set}})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.set, err, c.want)
		}
	}
}
