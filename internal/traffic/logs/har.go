package logs

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// har reads the entries of a browser's HTTP archive, which a document has put on a line each.
type har struct {
	// site is the host of the first page, and settled is set once that was no redirect. A page also
	// loads from others, whose requests are not the target's to answer and may hold their tokens.
	site    []byte
	settled bool
	anyHost bool
}

func newHARParser(s *settings) parser { return (&har{anyHost: s.filter.hosts != nil}).parse }

func (h *har) parse(line []byte, r *record) reason {
	entry := string(line)
	started, address := gjson.Get(entry, "startedDateTime"), gjson.Get(entry, "request.url")
	if line[0] != '{' || !started.Exists() || !address.Exists() {
		return unreadable
	}
	r.stamp, r.timed = parseDate([]byte(started.Str))
	if !r.timed {
		return badTime
	}
	target := []byte(address.Str)
	if !hasHTTPScheme(target) { // such as data: or blob:
		return notRead
	}
	r.status = max(0, parseStatus([]byte(gjson.Get(entry, "response.status").String())))
	why := r.setRequest([]byte(gjson.Get(entry, "request.method").Str), target)
	if why != accepted {
		return why
	}
	if !h.settled {
		h.site, h.settled = r.host, r.status >= 200 && (r.status/100 != 3 || r.status == 304)
	}
	switch {
	case !h.anyHost && !bytes.EqualFold(withoutPort(r.host), withoutPort(h.site)):
		return otherSite
	case gjson.Get(entry, "_fromCache").Str != "":
		return browserCache
	}
	return accepted
}
