package writes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// beforeLoad is the time of every preflight observation.
	beforeLoad = -time.Nanosecond
	// maxReply bounds one reply that is kept for restoring, and maxKept all of them together.
	maxReply = 8 << 20
	maxKept  = 1 << 30
)

// ReadOriginals reads each key on the routes that will show its writes, and from its source of truth. It writes nothing.
func (ks *Keys) ReadOriginals(stop clock.Event) error {
	c := ks.newClient(SideRate(ks.profile))
	var done atomic.Int64
	defer ks.showProgress(func() string {
		return fmt.Sprintf("Reading the originals: %s of %s.", units.Count(done.Load()), units.Counted(len(ks.All), "key"))
	})()
	for _, r := range ks.routes {
		if err := ks.checkSource(c, r); err != nil {
			return err
		}
	}
	var failure atomic.Pointer[error]
	shown := make([][]value, len(ks.All))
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
	for i, k := range ks.All {
		k.chooseValues(shown[i])
	}
	ks.history.keep(ks)
	ks.warnOfRisks()
	return ks.checkRepairable()
}

// readTypical reads the most popular key, if the route writes keys that have no original for their values to be like.
func (ks *Keys) readTypical(c *client, r *route) value {
	names := append([]string{r.RestoreFrom}, ks.profile.Target.SeenBy(r.name)...)
	at := slices.IndexFunc(names, func(name string) bool { return name != "" })
	if at < 0 || r.Does() == target.Delete || !slices.ContainsFunc(r.keys, func(k *Key) bool { return k.absent }) {
		return value{}
	}
	popular := &Key{ID: ks.profile.Catalog().ID(1), set: ks, rank: 1, persona: r.keys[0].persona}
	return popular.read(c, ks.readRoute(names[at])).value
}

// readOriginals returns what the key's views show.
func (k *Key) readOriginals(c *client) (shown []value, err error) {
	earlier := k.set.history.inherit(k)
	readings := map[int]reading{}
	for _, route := range k.routesToRead() {
		r := k.readWithRetry(c, route)
		if err := k.checkReading(route, r); err != nil {
			return nil, err
		}
		readings[route], k.before = r, append(k.before, r.recorded())
		if route != database && k.Views[route] != nil {
			k.Views[route].setBefore(r)
			shown = append(shown, r.value)
		}
	}
	sources := map[string]*original{}
	for _, u := range k.uses {
		back := k.restoreRoute(u)
		if back == nil {
			continue
		}
		source := fmt.Sprint(u.route.fromDatabase, u.route.RestoreFrom, "/", u.route.RestoreColumn)
		if k.absent {
			source = ""
		}
		if sources[source] == nil {
			sources[source], err = k.newOriginal(u.route, readings)
			if err != nil {
				return nil, err
			}
			k.originals = append(k.originals, sources[source])
		}
		u.original = sources[source]
		if !slices.Contains(u.original.routes, back) {
			u.original.routes = append(u.original.routes, back)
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

// routesToRead lists the key's views and sources, and the routes that will check on its writes.
func (k *Key) routesToRead() (routes []int) {
	for route, name := range k.set.readNames {
		used := slices.ContainsFunc(k.uses, func(u *use) bool {
			return u.route.RestoreFrom == name || u.route.StoredIn == name || slices.Contains(u.readBacks, name)
		})
		if used || k.Views[route] != nil {
			routes = append(routes, route)
		}
	}
	if slices.ContainsFunc(k.uses, func(u *use) bool { return u.route.fromDatabase }) {
		routes = append(routes, database)
	}
	return routes
}

// newOriginal takes the original from the route's source, and lists the reads that can prove its restore.
func (k *Key) newOriginal(via *route, readings map[int]reading) (*original, error) {
	ks := k.set
	o := &original{absent: k.absent, noise: via.noise, readAt: ks.now(), hasSource: via.fromDatabase || via.Truth() != ""}
	source := ks.readRoute(cmp.Or(via.RestoreFrom, via.StoredIn))
	switch {
	case via.fromDatabase:
		source, o.value = database, readings[database].value
	case via.RestoreColumn != "":
		o.text = k.cell(via.RestoreColumn)
		if o.text == "" {
			return nil, problem.At("target.writes."+via.name+".restore_column", "%q will be written, and its cell is empty; fill it in", k.ID)
		}
	case readings[source].cached != "" && !ks.disposable():
		return nil, cachedSource(via, k, readings[source].cached)
	case ks.targetIsCache():
		o.text = string(readings[source].body)
	default:
		o.value = readings[source].value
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
	if c := o.documentCheck(); c != nil && !ks.disposable() && !ks.targetIsCache() && !k.absent {
		k.keepReply(o, readings[c.route])()
		if readings[c.route].cached == "" {
			o.recent = o.reply
		}
	}
	return o, cmp.Or(k.checkColumn(o, via, readings), k.checkKeepable(o, via))
}

func (k *Key) addCheck(o *original, route int, r reading) {
	c := &check{route: route, wasAbsent: r.absent}
	o.checks = append(o.checks, c)
	switch {
	case k.absent, k.set.targetIsCache():
	case r.recorded() != o.recorded():
		c.before = new(r.recorded())
	case o.json == "" && r.isString():
		// A column and the database give only text. A reply that has the same value knows its type.
		o.value = quoted(o.text)
	case o.json == "" && (r.isBoolean() || r.isComposite()):
		o.json = r.json
	}
	if route != database && k.Views[route] != nil {
		k.Views[route].originals = append(k.Views[route].originals, o)
	}
}

func (k *Key) cell(column string) string {
	catalog := k.set.profile.Catalog()
	index := slices.IndexFunc(catalog.Columns(), func(name string) bool { return strings.EqualFold(name, column) })
	return string(catalog.AppendColumn(nil, k.rank, index))
}

// preferEarlierOriginals undoes the mistake of taking an earlier run's value, which a copy that is behind may still show, for the original.
func (k *Key) preferEarlierOriginals(earlier *Key) {
	if earlier == nil || len(earlier.originals) != len(k.originals) {
		return
	}
	for i, o := range k.originals {
		if k.earlier[o.recorded()] {
			first := earlier.originals[i]
			o.value, o.reply, o.masked = first.value, first.reply, first.masked
		}
	}
}

// chooseValues gives each of the key's routes its values.
func (k *Key) chooseValues(shown []value) {
	for _, u := range k.uses {
		sample := u.route.typical
		switch {
		case k.absent:
		case u.original != nil:
			sample = u.original.value
		case len(shown) > 0:
			sample = shown[0]
		}
		same := k.absent || !slices.ContainsFunc(shown, func(v value) bool { return v.recorded() != sample.recorded() })
		u.values = newSequence(u.route.Values, sample, same, k.set.random)
	}
}

func (v *View) setBefore(r reading) {
	v.Before = results.Observation{Text: []byte(r.text), Absent: r.absent, Version: r.version, Sent: beforeLoad, Ended: beforeLoad}
}
