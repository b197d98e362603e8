package writes

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cachedrill/cachedrill/internal/target"
)

// Description is what a write route would do, shown on the first of its keys.
type Description struct {
	Route string
	// Effect is what it does to each of its Keys.
	Effect target.Effect
	Keys   int
	// Write and Restore are requests, without their headers. Restore is empty if the keys are left as written.
	Write, Restore string
	// Source says where the originals come from, and ReadBack names the routes that can prove a restore.
	Source   string
	ReadBack []string
	// Canary is the key that is written and restored once more before the load, if any.
	Canary string
	// Guarded names the routes that are read just before and after a write.
	Guarded []string
}

// Describe sends nothing. The originals must have been read.
func (ks *Keys) Describe() (all []Description) {
	for _, r := range ks.routesInUse() {
		k := r.keys[0]
		u := k.use(r.index)
		values := u.values
		example, _ := values.next()
		d := Description{Route: r.name, Effect: r.Does(), Keys: len(r.keys), Write: ks.describeRequest(k.writeRequest(r, example))}
		if r.Edit != nil {
			d.Write = ks.describeEdit(r, example)
		}
		if canary := ks.canary(r); canary != nil {
			d.Canary = canary.ID
		}
		if o := u.original; o != nil {
			via := cmp.Or(k.restoreRoute(u), o.routes[0])
			d.Restore = ks.describeRequest(k.restoreRequest(o, via, nil))
			if via.Edit != nil {
				d.Restore = ks.describeEdit(via, o.value)
			}
			for _, c := range o.guardedChecks() {
				if !ks.system.Ephemeral {
					d.Guarded = append(d.Guarded, ks.nameOf(c))
				}
			}
			d.Source = "the route " + r.RestoreFrom
			switch {
			case r.fromDatabase:
				d.Source = "database.value"
			case r.RestoreColumn != "":
				d.Source = "the column " + r.RestoreColumn
			}
			for _, c := range o.checks {
				d.ReadBack = append(d.ReadBack, ks.nameOf(c))
			}
		}
		all = append(all, d)
	}
	return all
}

func (ks *Keys) describeRequest(request *target.Request) string {
	previewer, previews := ks.system.Target.(target.Previewer)
	switch {
	case !previews && request.Restores:
		return fmt.Sprintf("SET %q to the entry and the expiry that it had, or DEL it if it had none", request.ID)
	case !previews:
		return fmt.Sprintf("SET %q to %s", request.ID, request.Value)
	}
	preview := previewer.Preview(request)
	return shorten(ks.forReport(strings.TrimSpace(fmt.Sprintf("%s %s %s", preview.Method, preview.Path, preview.Body))), 400)
}
