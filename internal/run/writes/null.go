package writes

import (
	"bytes"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
)

// null is a field that has no value. In a form, a path or a header it goes as an empty text.
var null = value{"null", "null"}

// nullText is what traffic is taken to have read on a route that leaves a null out. Nothing changes it.
var nullText = []byte(null.text)

func (v value) isBlank() bool { return v == null || v.text == "" }

// acceptNulls takes a route that shows nothing for one that shows null, if the key's source has no value either.
// A page has no price then, and a copy of that page is stale once the key has been given one.
func (k *Key) acceptNulls(readings map[int]reading) {
	hasNull := slices.ContainsFunc(k.uses, func(u *routeUse) bool {
		r, read := readings[k.keys.sourceOf(u.route)]
		return read && r.problem == "" && !r.absent && r.isBlank()
	})
	for route := range k.keys.readNames {
		r := readings[route]
		if r.value == null || hasNull && r.empty && k.Views[route] != nil {
			r.value, r.problem = null, ""
			readings[route] = r
			k.acceptNull(route)
		}
	}
}

// acceptNull comes before the load.
func (k *Key) acceptNull(route int) {
	if v := k.Views[route]; v != nil {
		v.wasNull = true
	}
	if accepter, accepts := k.keys.system.Target.(target.NullAccepter); accepts {
		accepter.AcceptNull(route)
	}
}

// wasNull reports whether the route showed no value for the key before the run.
func (k *Key) wasNull(route int) bool {
	return k != nil && k.Views[route] != nil && k.Views[route].wasNull
}

// unquoteNull has a JSON body send null even where it has "${value}" in quotes. damage is what the request is to repair.
func (k *Key) unquoteNull(request *target.Request, o *original, via *route, damage []change) {
	const mark = "cachedrill-null"
	b := k.bodyOf(o, via, value{mark, null.json})
	if b.syntax != template.JSON || !bytes.Contains(b.text, []byte(mark)) {
		return
	}
	for _, quotes := range []string{`\"`, `"`} { // the first are those within a GraphQL query
		b.text = bytes.ReplaceAll(b.text, []byte(quotes+mark+quotes), nullText)
	}
	b.text = bytes.ReplaceAll(b.text, []byte(mark), nil)
	request.Body = b.repaired(damage)
}
