package writes_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/results"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the restore's property test")
	seeds     = flag.Uint64("seeds", 1000, "how many seeds it tries")
)

// The ways in which a store misbehaves.
const (
	refusesUnder200  = "refuses under 200"
	appliesAndErrors = "applies and then errors"
	appliesLate      = "applies late"
	dropsFields      = "drops fields"
	changesTypes     = "changes types"
	secondWriter     = "has a second writer"
	lagging          = "serves the restore route from a lagging copy"
)

var misbehaviours = []string{refusesUnder200, appliesAndErrors, appliesLate, dropsFields, changesTypes, secondWriter, lagging}

// scenario is one seed's store and profile.
type scenario struct {
	*store
	random *rand.Rand
	does   map[string]bool
	// began has each key's document at the start. others has the second writer's prices, and stocks its stock levels.
	began          map[string]document
	others, stocks map[string][]revision
	// ours has the times at which each key's writes arrived.
	ours map[string][]time.Duration
	// troubled is set if the store is down or throttles for a time, so that a read before a write may fail.
	troubled bool
	// rewrites is set if a key is written more than once, and replaces if a write takes all of its fields.
	rewrites, replaces bool
	workloads          string
	set                []string
}

func (w *scenario) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *scenario) within(most time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(most)))
}

func pick[T any](w *scenario, options ...T) T { return options[w.random.IntN(len(options))] }

func newScenario(seed uint64) *scenario {
	w := &scenario{random: rand.New(rand.NewPCG(seed, 13)), does: map[string]bool{}, began: kettles(4),
		others: map[string][]revision{}, stocks: map[string][]revision{}, ours: map[string][]time.Duration{}}
	for _, id := range slices.Sorted(maps.Keys(w.began)) {
		price := pick(w, "4900", "19.9", `"19.90"`, `"007"`, `"Twelve"`, "7", "-3.25", "12345678901234567890", `{"amount":1990}`, `"$4.50"`)
		w.began[id] = w.began[id].with("price", price)
	}
	w.store = newStore(w.began)
	w.ttl = pick(w, 0, time.Second, time.Hour)
	if !w.chance(25) {
		for range 1 + w.random.IntN(3) {
			w.does[pick(w, misbehaviours...)] = true
		}
	}
	if w.does[lagging] {
		w.lag = w.within(4 * time.Second)
	}
	w.planWrites(seed)
	w.intercept = w.behaviour()
	return w
}

func (w *scenario) planWrites(seed uint64) {
	at := func() string {
		return (10*time.Millisecond + w.within(5900*time.Millisecond)).Round(time.Millisecond).String()
	}
	lines := []string{"{name: reads, type: zipf, read: page, rate: " + pick(w, "1/s", "10/s") + "}"}
	switch w.random.IntN(5) {
	case 0:
		lines = append(lines, "{name: w, type: write, write: price, key: k1, at: "+at()+"}")
	case 1:
		lines = append(lines, "{name: w, type: write, write: price, top: 4, at: 1s, for: 4900ms}")
	case 2:
		lines = append(lines, "{name: w, type: write, write: price, top: 2, rate: 3/s}")
		w.rewrites = true
	case 3:
		lines = append(lines, "{name: w, type: write, write: add, key: new, absent: true, at: "+at()+"}", "{name: v, type: write, write: price, key: k2, at: "+at()+"}")
	case 4:
		lines = append(lines, "{name: w, type: write, write: drop, "+pick(w, "key: k1", "top: 2")+", at: 3s}")
		if w.chance(50) {
			lines = append(lines, "{name: v, type: write, write: price, key: k1, at: 1s}")
		}
		if w.chance(50) {
			lines = append(lines, "{name: u, type: write, write: add, key: k1, at: 5s}")
		}
		w.replaces, w.rewrites = true, len(lines) > 2
	}
	w.replaces = w.replaces || w.does[dropsFields]
	w.workloads = "workloads: [" + strings.Join(lines, ", ") + "]\n"
	w.set = []string{fmt.Sprint("seed=", seed)}
	if w.does[dropsFields] {
		w.set = append(w.set, "target.writes.price.method=PUT")
	}
	if w.chance(20) {
		w.set = append(w.set, "target.writes.price.values={min: 100, max: 999}")
	}
}

// behaviour also has what any sound store does: it throttles, and is down for a moment.
func (w *scenario) behaviour() func(*call) bool {
	span := func(longest time.Duration) func() bool {
		from := w.within(9 * time.Second)
		to := from + w.within(longest)
		return func() bool { return w.clock.Now() >= from && w.clock.Now() < to }
	}
	down, throttled := span(12*time.Second), span(5*time.Second)
	w.troubled = w.chance(30)
	refusing := pick(w, span(3*time.Second), span(time.Hour), func() bool { return w.chance(50) })
	failure, delay, queues := pick(w, 500, 504, 409, 302), w.within(5*time.Second), w.chance(50)
	takesOnlyPrice, coerce := w.chance(50), pick(w, asString, asNumber)
	return func(c *call) bool {
		if c.isWrite() {
			w.ours[c.id] = append(w.ours[c.id], w.clock.Now())
		}
		switch {
		case w.troubled && down():
			c.SetStatusCode(fasthttp.StatusServiceUnavailable)
			return true
		case w.troubled && throttled():
			c.SetStatusCode(fasthttp.StatusTooManyRequests)
			c.Response.Header.Set("Retry-After", "2")
			return true
		case !c.isWrite():
			return false
		case w.does[refusesUnder200] && refusing():
			c.SetBodyString(`{"error": "not allowed"}`)
			return true
		}
		if w.does[changesTypes] && c.method != "DELETE" {
			c.fields["price"] = coerce(c.fields["price"])
		}
		if w.does[dropsFields] && takesOnlyPrice && c.method != "DELETE" {
			c.fields = document{"price": c.fields["price"]}
		}
		method, id, fields := c.method, c.id, c.fields
		switch {
		case w.does[appliesLate] && queues:
			w.later(w.clock.Now()+delay, func() { w.apply(method, id, fields) })
			c.SetStatusCode(fasthttp.StatusAccepted)
		case w.does[appliesLate] && w.chance(30):
			// It waits for a lock, and so may be overtaken, and may outlast the timeout.
			w.clock.Sleep(delay)
			return false
		case w.does[appliesAndErrors] && w.chance(50):
			w.apply(method, id, fields)
			c.SetStatusCode(failure)
		default:
			return false
		}
		return true
	}
}

func asString(value string) string {
	if strings.ContainsAny(value[:1], `"{`) {
		return value
	}
	return `"` + value + `"`
}

func asNumber(value string) string {
	if plain := results.NewValue(strings.Trim(value, `"`)).Text; strings.Trim(plain, "-.0123456789") == "" {
		return plain
	}
	return value
}

func (w *scenario) startSecondWriter() {
	for n := range 1 + w.random.IntN(3) {
		id, changesPrice := pick(w, "k1", "k2"), w.chance(70)
		w.later(w.within(9*time.Second), func() {
			current := w.now(id)
			if current == nil {
				return
			}
			field, value, log := "stock", fmt.Sprint(11-n), w.stocks
			if changesPrice {
				field, value, log = "price", fmt.Sprint(88_001+n), w.others
			}
			w.save(id, current.with(field, value))
			log[id] = append(log[id], revision{w.clock.Now(), document{field: value}})
		})
	}
}

// acceptable lists what a field may end as. That is the second writer's last value, unless a write of the
// run came so close to it that no read could have told: then the one before will do too, and so on.
func (w *scenario) acceptable(id, field string, theirs []revision) (values []string) {
	blind := w.lag + 50*time.Millisecond
	if w.does[appliesLate] {
		blind += 5 * time.Second
	}
	for _, r := range slices.Backward(theirs) {
		values = append(values, r.document[field])
		// Between two writes only the value is looked at, and a key that is replaced loses every field.
		unread := w.troubled || (w.rewrites || w.replaces) && field == "stock"
		overwritten := slices.ContainsFunc(w.ours[id], func(at time.Duration) bool {
			return (at-r.at).Abs() <= blind || at > r.at && unread
		})
		if !overwritten {
			return values
		}
	}
	return append(values, w.began[id][field])
}

// asItBegan allows for the second writer.
func (w *scenario) asItBegan(id string) bool {
	want, got := w.began[id], w.now(id)
	if want == nil || got == nil {
		return want == nil && got == nil
	}
	for field, theirs := range map[string][]revision{"price": w.others[id], "stock": w.stocks[id]} {
		for _, value := range w.acceptable(id, field, theirs) {
			if got[field] == value {
				want = want.with(field, value)
			}
		}
		if len(theirs) > 0 && !slices.Contains(w.acceptable(id, field, theirs), got[field]) {
			return false
		}
	}
	return got.content() == want.content()
}

// Either the store ends as it began, others' writes aside, or the journal names the key and the
// command says that it is left, which is exit code 4. A sound store is never left with anything.
func TestSweepAStoreEndsAsItBeganOrTheJournalNamesTheKey(t *testing.T) {
	slow.Skip(t)
	counts := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { checkSeed(t, seed, counts) })
	}
	t.Log(counts)
	for _, kind := range append([]string{"sound", "killed", "left", "repaired", "changed by others"}, misbehaviours...) {
		if counts[kind] < int(*seeds)/200 {
			t.Errorf("only %d of %d seeds had %q", counts[kind], *seeds, kind)
		}
	}
}

func checkSeed(t *testing.T, seed uint64, counts map[string]int) {
	w := newScenario(seed)
	d := newDrill(t, w.store, w.workloads, w.set...)
	var left []results.Unrestored
	var kills int
	d.play(func() {
		if w.does[secondWriter] {
			w.startSecondWriter()
		}
		if w.chance(50) {
			d.killAt, d.killAfter = 1+w.random.IntN(pick(w, 30, 120)), w.chance(50)
		}
		d.run()
		left = d.end.Unrestored
		// The watchdog may be killed as well, and then someone runs undo.
		for ; d.killed; kills++ {
			d.killAt = w.random.IntN(8) * w.random.IntN(2) * max(1-kills, 0)
			left = d.undo().Left
		}
	})

	var named []string
	for _, key := range left {
		named = append(named, key.Key)
	}
	describe := func() string {
		return fmt.Sprintf("%v, lag %s, %d kills, %s%v\nleft: %+v\nrequests: %q\nhistory: %v", slices.Sorted(maps.Keys(w.does)), w.lag, kills, w.workloads, w.set, left, w.writesSent(), w.history)
	}
	if pending := d.pending(); !slices.Equal(slices.Compact(slices.Sorted(slices.Values(pending))), slices.Compact(slices.Sorted(slices.Values(named)))) {
		t.Fatalf("the journal has %v pending, and the command names %v\n%s", pending, named, describe())
	}
	for _, id := range []string{"k1", "k2", "k3", "k4", "new"} {
		if !w.asItBegan(id) && !slices.Contains(named, id) {
			t.Fatalf("%s began as %s and ended as %s, and nothing says so\n%s", id, w.began[id].content(), w.now(id).content(), describe())
		}
	}
	if len(w.does) == 0 && len(left) > 0 {
		t.Fatalf("a sound store got exit code 4\n%s", describe())
	}

	for kind, happened := range map[string]bool{
		"sound": len(w.does) == 0, "killed": kills > 0, "left": len(left) > 0, "refused": d.refusal != nil,
		"repaired": d.end.Restore != nil && len(d.end.Restore.Repaired) > 0, "changed by others": d.end.Restore != nil && len(d.end.Restore.ChangedByOthers) > 0,
	} {
		if happened {
			counts[kind]++
		}
	}
	for kind := range w.does {
		counts[kind]++
	}
}
