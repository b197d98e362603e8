package writes

import (
	"cmp"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// create goes without the repair if that is refused, since a damaged key is better than none.
func (r *restore) create(c *setupClient, via *route) target.Reply {
	reply := r.request(c, via, r.repair)
	if len(r.repair) > 0 && reply.Class().IsRefusal() && reply.Class() != target.Conflict {
		reply = r.request(c, via, nil)
	}
	return reply
}

// replace is for a key that is there in the wrong state, and has no update route.
func (r *restore) replace(c *setupClient, via *route) target.Reply {
	k, o := r.key, r.original
	reply := r.request(c, via, r.repair)
	remove := k.keys.opposite(via)
	// Not every API says 409 of a key that is there.
	if reply.Class() != target.Conflict && reply.Class() != target.Invalid || remove == nil {
		return reply
	}
	// This delete is a write like the load's: it has to be seen, or waited for.
	sent := sentWrite{value: results.Value{Absent: true}, original: o, sent: k.keys.now()}
	if k.save(o, journal.Note{Writing: []results.Value{sent.value}}) != nil {
		return reply
	}
	reply = r.request(c, remove, nil)
	sent.ended = k.keys.now()
	k.writes = append(k.writes, sent)
	if reply.Fate != results.Answered {
		return reply
	}
	k.classify(o, o.checks[0], k.read(c, o.checks[0].route))
	r.seenAtSend = k.countSeen(o)
	return r.create(c, via)
}

func (r *restore) request(c *setupClient, via *route, repair []change) (reply target.Reply) {
	k, o := r.key, r.original
	var raw target.Raw
	if r.isPrecaution() {
		raw = c.offer(k.restoreRequest(o, via, repair), &reply, 0)
	} else {
		raw = c.send(k.restoreRequest(o, via, repair), &reply)
	}
	// Many an API shows a decimal as a string and takes only a number. The read-back will tell if the type has changed.
	if o.isString() && o.converted == nil && forms.Number(o.text) != nil && reply.Class() == target.Invalid {
		o.converted = &value{text: o.text}
		raw = c.send(k.restoreRequest(o, via, repair), &reply)
		if reply.Fate != results.Answered {
			o.converted = nil
		}
	}
	r.mayHaveLanded = r.mayHaveLanded || !reply.Unsent && !reply.Class().IsRefusal()
	r.lastAnswer = k.keys.describeAnswer(&reply, raw, false)
	return reply
}

// restoreRequest gives the key its original through the route, along with any fields that need repair.
func (k *Key) restoreRequest(o *original, via *route, repair []change) *target.Request {
	v := *cmp.Or(o.converted, &o.value)
	request := k.writeRequest(via, v)
	request.Restores = true
	switch {
	case via.Does() == target.Delete:
		request.AllowAbsence()
	case len(repair) > 0:
		request.Body = k.bodyOf(o, via, v).repaired(repair)
	}
	if v == null {
		k.unquoteNull(request, o, via, repair)
	}
	return request
}
