package writes_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
)

// document maps a field's name to its JSON. It is never changed once stored.
type document map[string]string

func (d document) with(name, value string) document {
	next := maps.Clone(d)
	next[name] = value
	return next
}

func (d document) json() []byte {
	fields := map[string]json.RawMessage{}
	for name, value := range d {
		fields[name] = json.RawMessage(value)
	}
	text, _ := json.Marshal(fields)
	return text
}

// content leaves out what the store keeps for itself.
func (d document) content() string {
	if d == nil {
		return "absent"
	}
	d = maps.Clone(d)
	delete(d, "revision")
	delete(d, "saved_at")
	return string(d.json())
}

// revision is a key's document from some moment on. The document is nil while the key does not exist.
type revision struct {
	at       time.Duration
	document document
}

// store is a REST service in virtual time, spoken to over the real HTTP client. /db/ID shows what is stored, and /p/ID is
// a cache in front of that. PATCH merges, PUT replaces, POST creates and DELETE deletes. By itself it is sound.
type store struct {
	clock   *clock.Virtual
	history map[string][]revision
	// lag is how far /db is behind, and ttl how long /p keeps a copy that nothing but PURGE removes.
	lag, ttl time.Duration
	cached   map[string]revision
	// intercept, if set, sees each request first, and reports whether it has answered.
	intercept func(c *call) bool
	// requests has a line for each, with the body of a write.
	requests []string
}

type call struct {
	*fasthttp.RequestCtx
	method, route, id string
	fields            document
}

func (c *call) isWrite() bool { return c.method != "GET" && c.method != "PURGE" }

func newStore(documents map[string]document) *store {
	s := &store{clock: clock.NewVirtual(), history: map[string][]revision{}, cached: map[string]revision{}}
	for id, d := range documents {
		s.history[id] = []revision{{-time.Hour, d}}
	}
	return s
}

func kettles(count int) map[string]document {
	documents := map[string]document{}
	for n := range count {
		documents[fmt.Sprint("k", n+1)] = document{"price": "4900", "title": `"Kettle"`, "stock": "12"}
	}
	return documents
}

func (s *store) at(id string, moment time.Duration) (d document) {
	for _, r := range s.history[id] {
		if r.at <= moment {
			d = r.document
		}
	}
	return d
}

func (s *store) now(id string) document { return s.at(id, clock.Forever) }

func (s *store) save(id string, d document) {
	if d != nil {
		d = d.with("revision", fmt.Sprint(len(s.history[id]))).with("saved_at", fmt.Sprintf(`"second %d"`, s.clock.Now()/time.Second))
	}
	s.history[id] = append(s.history[id], revision{s.clock.Now(), d})
}

// apply makes a write, and returns its status.
func (s *store) apply(method, id string, fields document) int {
	current := s.now(id)
	switch {
	case method == "POST" && current != nil:
		return fasthttp.StatusConflict
	case method != "POST" && current == nil:
		return fasthttp.StatusNotFound
	case method == "DELETE":
		fields = nil
	case method == "PATCH":
		merged := maps.Clone(current)
		maps.Copy(merged, fields)
		fields = merged
	}
	s.save(id, fields)
	return fasthttp.StatusOK
}

func (s *store) serve(ctx *fasthttp.RequestCtx) {
	c := &call{RequestCtx: ctx, method: string(ctx.Method()), fields: document{}}
	c.route, c.id, _ = strings.Cut(string(ctx.Path()[1:]), "/")
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(ctx.PostBody(), &fields) // a test with another kind of body intercepts it
	for name, value := range fields {
		c.fields[name] = string(value)
	}
	s.requests = append(s.requests, strings.TrimSpace(fmt.Sprintf("%s %s %s", c.method, ctx.Path(), ctx.PostBody())))
	s.clock.Sleep(time.Millisecond)
	if s.intercept != nil && s.intercept(c) {
		return
	}
	shown := s.at(c.id, s.clock.Now()-s.lag)
	switch copied, hit := s.cached[c.id]; {
	case c.method == "PURGE":
		delete(s.cached, c.id)
		return
	case c.isWrite():
		ctx.SetStatusCode(s.apply(c.method, c.id, c.fields))
		return
	case c.route == "p" && hit && s.clock.Now() < copied.at+s.ttl:
		shown = copied.document
		ctx.Response.Header.Set("X-Cache", "HIT")
	case c.route == "p":
		s.cached[c.id] = revision{s.clock.Now(), shown}
	}
	if shown == nil {
		ctx.SetStatusCode(fasthttp.StatusNotFound)
		return
	}
	ctx.SetBody(shown.json())
}

func (s *store) writesSent() (lines []string) {
	for _, line := range s.requests {
		if !strings.HasPrefix(line, "GET") {
			lines = append(lines, line)
		}
	}
	return lines
}

const routes = `
duration: 6s
target:
  url: http://127.0.0.1:1
  timeout: 2s
  reads:
    page: {path: "/p/${id}", value: {json: price}}
    stored: {path: "/db/${id}", value: {json: price}}
  writes:
    price: {method: PATCH, path: "/db/${id}", body: '{"price": ${value}}', seen_by: [page], restore_from: stored}
    add: {effect: create, path: "/db/${id}", body: '{"price": ${value}, "title": "Kettle", "stock": 12}', seen_by: [page], restore_from: stored}
    drop: {effect: delete, path: "/db/${id}", seen_by: [page], restore_from: stored}
keys: {count: 4, format: "k${n}"}
`

const oneWrite = `
workloads:
  - {name: reads, type: hot-key, key: k1, read: page, rate: 10/s, arrivals: even}
  - {name: change, type: write, write: price, key: k1, at: 2s}
`

// drill is cachedrill at work on a store: a run, and any undo after it. Its methods are for a task of the store's clock.
type drill struct {
	testing.TB
	store   *store
	profile *profile.Profile
	// dir has the journal. A kill moves that on, as it was at that moment.
	dir string
	// row, if set, stands for database.value.
	row func(id string) (string, bool, error)
	// history is shared by runs as it is by those of one command.
	history *writes.History
	// today, if set, is the date on the wall.
	today time.Time
	// withoutJournal saves thousands of keys their syncs.
	withoutJournal bool
	// keys are those of the run that is under way.
	keys *writes.Keys
	// keep is the flag of undo.
	keep bool
	// killAt is the number of the request at which the process dies, counted from its start, or 0.
	// With killAfter the store still gets that request.
	killAt    int
	killAfter bool

	// end, writes, warnings and refusal are the last run's, and killed says whether the last process was.
	end      results.End
	writes   []results.Write
	warnings []string
	refusal  error
	killed   bool
	said     []string
}

func newDrill(t testing.TB, s *store, workloads string, set ...string) *drill {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(routes+workloads), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return &drill{TB: t, store: s, profile: p, dir: t.TempDir()}
}

// process runs work with a target of its own, and returns when that has ended or been killed.
func (d *drill) process(p *profile.Profile, work func(target.Target)) {
	virtual := d.store.clock
	ended, requests := virtual.NewEvent(), 0
	d.killed = false
	inputs := p.TargetInputs()
	inputs.Clock = virtual
	handler := func(ctx *fasthttp.RequestCtx) {
		requests++
		dies := requests == d.killAt
		if dies {
			d.killed = true
			d.moveJournal()
			ended.Fire()
		}
		if !ended.Fired() || dies && d.killAfter {
			d.store.serve(ctx)
		}
		if ended.Fired() {
			virtual.NewEvent().Wait(clock.Forever)
		}
	}
	client, err := httptarget.NewInProcess(p.Target, inputs, handler)
	d.must(err)
	virtual.Go(func() {
		work(client)
		ended.Fire()
	})
	ended.Wait(clock.Forever)
}

func (d *drill) moveJournal() {
	text, err := os.ReadFile(filepath.Join(d.dir, journal.File))
	d.dir = d.TempDir()
	if err == nil {
		d.must(os.WriteFile(filepath.Join(d.dir, journal.File), text, journal.Mode))
	}
}

func (d *drill) must(err error) {
	if err != nil {
		panic(err) // Fatal may not be called from a task
	}
}

func (d *drill) run() {
	d.end, d.dir = results.End{}, d.TempDir()
	d.process(d.profile, func(client target.Target) {
		virtual := d.store.clock
		stop := run.NewStop(virtual)
		env := &run.Environment{Clock: virtual, Target: client, TargetConfig: d.profile.Target, Simulated: true, Today: d.today, History: d.history, Say: func(line string) { d.said = append(d.said, line) }}
		d.addDatabase(env)
		prepared, err := preflight.Prepare(d.profile, env, stop)
		d.refusal = err
		if err != nil {
			return
		}
		d.keys = prepared.Written
		reach, _, err := d.profile.ConnectionsYAML()
		d.must(err)
		j, err := journal.Create(d.dir, journal.Header{Reach: reach, Columns: d.profile.Catalog().Columns()})
		d.must(err)
		d.Cleanup(func() { _ = j.Close() })
		var options engine.Options
		if !d.withoutJournal {
			options.Journal = j
		}
		var file bytes.Buffer
		_, err = engine.Run(prepared, &file, stop, options)
		d.must(err)
		d.must(j.Close())
		recording, err := results.Read(&file)
		d.must(err)
		d.end, d.writes, d.warnings = *recording.End, recording.Writes, recording.Warnings
	})
}

// undo does what the watchdog and the undo command do.
func (d *drill) undo(set ...string) (report writes.Report) {
	j, pending, err := journal.Open(d.dir)
	if os.IsNotExist(err) {
		d.killed = false
		return report
	}
	d.must(err)
	defer j.Close()
	p, err := profile.ParseConnections(".", pending.Header.Reach, pending, profile.Options{Set: set})
	d.must(err)
	for _, key := range pending.Keys {
		d.must(p.UnmaskCells(key.ID, key.Cells))
	}
	d.process(p, func(client target.Target) {
		keys, unusable := writes.Resume(p, writes.System{Clock: d.store.clock, Target: client, Row: d.row, MaxInFlight: p.Target.MaxInFlight}, j, pending)
		if d.keep {
			keys.KeepAsIs()
		}
		report = keys.Restore()
		report.Left = append(report.Left, unusable...)
	})
	return report
}

// pending names the keys that the journal still has.
func (d *drill) pending() (ids []string) {
	pending, err := journal.Peek(d.dir)
	if os.IsNotExist(err) {
		return nil
	}
	d.must(err)
	for _, key := range pending.Keys {
		ids = append(ids, key.ID)
	}
	return ids
}

// play runs the steps in virtual time, and then gives whatever is still on its way the time to land.
func (d *drill) play(steps func()) *drill {
	d.Helper()
	if err := d.store.clock.Run(func() {
		steps()
		d.store.clock.Sleep(time.Minute)
	}); err != nil {
		d.Fatal(err)
	}
	return d
}

// later does something to the store at a moment of its clock.
func (s *store) later(at time.Duration, do func()) {
	s.clock.Go(func() {
		s.clock.Sleep(at - s.clock.Now())
		do()
	})
}

func (d *drill) addDatabase(env *run.Environment) {
	if d.row != nil {
		queries := signals.SeriesFunc(func() (map[string]float64, error) { return map[string]float64{"": 0}, nil })
		env.Signals = map[string]signals.Source{signals.DatabaseQueries.Name: signals.NewCounter(queries)}
		env.Layers.Primary = func(id string) (layers.Content, error) {
			text, found, err := d.row(id)
			return layers.Content{Found: found, Texts: []string{text}}, err
		}
	}
}
