package writes

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// beforeLoad is the time of every preflight observation.
const beforeLoad = -time.Nanosecond

// ReadOriginals reads each key on the routes that will show its writes, and from its source of truth. It writes nothing.
func (ks *Keys) ReadOriginals(stop clock.Event) error {
	c := ks.newClient()
	var done atomic.Int64
	defer ks.showProgress(func() string {
		return fmt.Sprintf("Reading the originals: %s of %s.", units.Count(done.Load()), units.Counted(len(ks.All), "key"))
	})()
	for _, r := range ks.routesInUse() {
		if err := ks.checkSource(c, r); err != nil {
			return err
		}
	}
	var failure atomic.Pointer[error]
	shown := make([][]shownValue, len(ks.All))
	c.each(len(ks.All), func(i int) {
		if failure.Load() != nil || stop.Fired() {
			return
		}
		var err error
		shown[i], err = ks.All[i].readOriginals(c)
		if err != nil {
			failure.CompareAndSwap(nil, &err)
		}
		done.Add(1)
	})
	if failure.Load() != nil {
		return *failure.Load()
	}
	if stop.Fired() {
		return nil
	}
	// One key after another, so that a seed gives the same values however the reads interleaved.
	numberForms := map[numberForm]*numberForm{}
	for i, k := range ks.All {
		k.chooseValues(shown[i], numberForms)
	}
	ks.readBacks = nil
	ks.planValues()
	ks.history.record(ks)
	if !ks.system.Ephemeral {
		ks.warnOfRisks()
	}
	return ks.checkRepairable()
}

// readTypical reads the most popular key, if the route writes keys that have no original for their values to be like.
func (ks *Keys) readTypical(c *setupClient, r *route) value {
	names := append([]string{r.RestoreFrom}, ks.profile.Target.SeenBy(r.name)...)
	at := slices.IndexFunc(names, func(name string) bool { return name != "" })
	if at < 0 || r.Does() == target.Delete || !slices.ContainsFunc(r.keys, func(k *Key) bool { return k.absent }) {
		return value{}
	}
	popular := &Key{ID: ks.profile.Catalog().ID(1), keys: ks, rank: 1, persona: r.keys[0].persona}
	return popular.read(c, ks.readRoute(names[at])).value
}

// shownValue is what a view showed in preflight, without the reply.
type shownValue struct {
	value
	// step is as in a reading.
	step *big.Rat
}

// readOriginals returns what the key's views show.
func (k *Key) readOriginals(c *setupClient) (shown []shownValue, err error) {
	earlier := k.keys.history.inherit(k)
	readings := map[int]reading{}
	for _, route := range k.routesToRead() {
		readings[route] = k.readWithRetry(c, route)
	}
	k.acceptNulls(readings)
	for _, route := range k.routesToRead() {
		r := readings[route]
		if err := k.checkReading(route, r); err != nil {
			return nil, err
		}
		k.noteBefore(r.recorded())
		if route != database && k.Views[route] != nil {
			k.Views[route].setBefore(r)
			shown = append(shown, shownValue{r.value, r.step})
		}
	}
	sources := map[string]*original{}
	for _, u := range k.uses {
		var held *value
		if u.route.Edit != nil && !k.absent {
			held, err = k.rehearse(c, u.route)
			if err != nil {
				return nil, err
			}
		}
		if held != nil {
			k.noteBefore(held.recorded())
		}
		restoreVia := k.restoreRoute(u)
		if restoreVia == nil {
			continue
		}
		source := fmt.Sprint(u.route.fromDatabase, u.route.RestoreFrom, "/", u.route.RestoreColumn)
		switch stored := readings[k.keys.sourceOf(u.route)].value; {
		case held == nil, *held == stored:
		case held.text == stored.text && stored != null && (u.route.Edit.Form != "" || u.route.Edit.Regex != ""):
			held = &stored // a text has no type of its own
		default:
			source += "/" + held.json // another route would need the original in another form
		}
		if k.absent {
			source = ""
		}
		if sources[source] == nil {
			sources[source], err = k.newOriginal(u.route, readings, held)
			if err != nil {
				return nil, err
			}
			k.originals = append(k.originals, sources[source])
		}
		u.original = sources[source]
		if !slices.Contains(u.original.routes, restoreVia) {
			u.original.routes = append(u.original.routes, restoreVia)
		}
	}
	if k.absent {
		// Deleting the key takes back every write to it.
		for _, u := range k.uses {
			u.original = sources[""]
		}
	}
	k.sortOriginals()
	k.preferEarlierOriginals(earlier)
	return shown, nil
}

func (k *Key) noteBefore(v results.Value) {
	if !slices.Contains(k.before, v) {
		k.before = append(k.before, v)
	}
}

// routesToRead lists the key's views and sources, and the routes that will check on its writes.
func (k *Key) routesToRead() (routes []int) {
	for route, name := range k.keys.readNames {
		used := slices.ContainsFunc(k.uses, func(u *routeUse) bool {
			return u.route.RestoreFrom == name || u.route.StoredIn == name || slices.Contains(k.keys.readBacks[u], name)
		})
		if used || k.Views[route] != nil {
			routes = append(routes, route)
		}
	}
	if slices.ContainsFunc(k.uses, func(u *routeUse) bool { return u.route.fromDatabase }) {
		routes = append(routes, database)
	}
	return routes
}

// newOriginal takes the original from the route's source, and lists the reads that can prove its restore.
// held is what an edit would replace. That is the original in the very form in which it must go back, such as 1,200 for 1200.
func (k *Key) newOriginal(via *route, readings map[int]reading, held *value) (*original, error) {
	ks := k.keys
	o := &original{absent: k.absent, noise: int32(via.noise), outcome: notEnded, recentAt: ks.now(), hasSource: via.fromDatabase || via.Truth() != ""}
	source := ks.readRoute(cmp.Or(via.RestoreFrom, via.StoredIn))
	switch {
	case via.fromDatabase:
		source, o.value = database, readings[database].value
		// The database gives NULL as an empty text.
		if o.text == "" && slices.ContainsFunc(ks.profile.Target.SeenBy(via.name), func(name string) bool { return readings[ks.readRoute(name)].value == null }) {
			o.value = null
		}
	case via.RestoreColumn != "":
		o.text = k.cell(via.RestoreColumn)
		if o.text == "" {
			return nil, problem.At("target.writes."+via.name+".restore_column", "%q will be written, and its cell is empty; fill it in", k.ID)
		}
	case readings[source].cached != "" && !ks.system.Ephemeral:
		return nil, cachedSource(via, k, readings[source].cached)
	case ks.targetIsCache():
		o.text = string(readings[source].body)
	default:
		o.value = readings[source].value
	}
	if held != nil {
		if err := k.checkHeld(o, via, *held); err != nil {
			return nil, err
		}
		o.value = *held
	}

	var routes []int
	if o.hasSource {
		routes = append(routes, source)
	}
	for _, name := range append([]string{via.RestoreFrom, via.StoredIn}, ks.profile.Target.SeenBy(via.name)...) {
		if route := ks.readRoute(name); route >= 0 && !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		return nil, problem.At("target.writes."+via.name, "no read route has a value, so a restore could not be read back; give one a value, such as value: {json: price}")
	}
	for _, route := range routes {
		k.addCheck(o, route, readings[route])
	}
	var replySize int
	if c := o.documentCheck(); c != nil && !ks.system.Ephemeral && !ks.targetIsCache() && !k.absent {
		o.reply, replySize = ks.keepReply(readings[c.route]), len(readings[c.route].body)
		if readings[c.route].cached == "" {
			o.recent = o.reply
		}
	}
	return o, cmp.Or(k.checkColumn(o, via, readings), k.checkKeepable(o, via, replySize))
}

func (k *Key) addCheck(o *original, route int, r reading) {
	c := &check{route: route, wasAbsent: r.absent}
	o.checks = append(o.checks, c)
	switch {
	case k.absent, k.keys.targetIsCache():
	case r.recorded() != o.recorded():
		c.before = new(r.recorded())
	case o.json == "" && r.isString():
		// A column and the database give only text. A reply that has the same value knows its type.
		o.value = quoted(o.text)
	case o.json == "" && (r.isBoolean() || r.isComposite()):
		o.json = r.json
	}
	if route != database && k.Views[route] != nil {
		k.Views[route].proves = true
	}
}

func (k *Key) cell(column string) string {
	catalog := k.keys.profile.Catalog()
	index := slices.IndexFunc(catalog.Columns(), func(name string) bool { return strings.EqualFold(name, column) })
	return string(catalog.AppendColumn(nil, k.rank, index))
}

// preferEarlierOriginals keeps an earlier run's original if preflight read a value that that run wrote, as a lagging copy may still show.
func (k *Key) preferEarlierOriginals(earlier *Key) {
	if earlier == nil || len(earlier.originals) != len(k.originals) {
		return
	}
	for i, o := range k.originals {
		if k.earlierValues[o.recorded()] {
			first := earlier.originals[i]
			o.value, o.reply = first.value, first.reply
		}
	}
}

// chooseValues gives each of the key's routes its values. known has the forms that other keys use.
func (k *Key) chooseValues(shown []shownValue, known map[numberForm]*numberForm) {
	for _, u := range k.uses {
		sample := u.route.typical
		switch {
		case k.absent:
		case u.original != nil:
			sample = u.original.value
		case len(shown) > 0:
			sample = shown[0].value
		}
		same := k.absent || !slices.ContainsFunc(shown, func(r shownValue) bool { return r.recorded() != sample.recorded() })
		switch printed := slices.IndexFunc(shown, func(r shownValue) bool { return r.step != nil && forms.Number(r.text) != nil }); {
		case sample == null, sample.text == "" && u.route.Edit != nil:
			sample, same = u.route.sampleForBlank(), false
		case printed >= 0 && !oneNumber.MatchString(sample.text):
			// Only the route's decimal can tell what "1.234,50" is.
			if form, shows := forms.Shows(shown[printed].text, sample.text); shows {
				sample, same = value{text: new(big.Rat).Mul(forms.Number(shown[printed].text), forms.PowerOfTen(form.Power)).FloatString(0)}, false
			}
		}
		u.values = newSequence(u.route.Values, sample, same, k.keys.random)
		for _, r := range shown {
			if r.step != nil && u.route.Values.Format == "" {
				u.values.coarsen(stepIn(sample, r))
			}
		}
		form := cmp.Or(known[*u.values.numberForm], u.values.numberForm)
		known[*form], u.values.numberForm = form, form
	}
}

// stepIn returns a reading's step in the unit of the sample, which may be in cents where the reading is in euros.
func stepIn(sample value, r shownValue) *big.Rat {
	form, _ := forms.Shows(r.text, sample.text)
	return new(big.Rat).Mul(r.step, forms.PowerOfTen(form.Power))
}

// sampleForBlank is for a key that has no value: that of another of the route's keys, or a number that any column can hold.
func (r *route) sampleForBlank() value {
	r.findSample.Do(func() {
		r.sample = value{text: "500"}
		for _, k := range r.keys {
			if o := k.use(r.index).original; o != nil && !o.isBlank() {
				r.sample = o.value
				return
			}
		}
	})
	return r.sample
}

func (v *View) setBefore(r reading) {
	v.Before = results.Observation{Text: []byte(r.text), Absent: r.absent, Version: r.version, Sent: beforeLoad, Ended: beforeLoad}
}
