package httpcache

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestPolicyOf(t *testing.T) {
	const s = time.Second
	noon := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(d time.Duration) string { return noon.Add(d).Format(http.TimeFormat) }
	lasts := func(d time.Duration) Policy { return Policy{Storable: true, Explicit: true, Lifetime: d} }
	for _, c := range []struct {
		kind   Kind
		status int
		header string
		want   Policy
	}{
		{Private, 200, "Cache-Control: max-age=5, s-maxage=60", lasts(5 * s)},
		{Shared, 200, "Cache-Control: max-age=5\nCache-Control: S-MAXAGE=\"60\"", lasts(60 * s)},
		{Private, 200, "Cache-Control: s-maxage=60", Policy{Storable: true}},
		{Private, 200, "Cache-Control: private, max-age=5, max-age=9", lasts(5 * s)},
		{Shared, 200, "Cache-Control: private, max-age=5", Policy{Explicit: true, Lifetime: 5 * s}},
		{Private, 200, "Cache-Control: no-store", Policy{}},
		{Private, 200, "Cache-Control: no-cache, max-age=5, stale-if-error=9", lasts(0)},
		{Private, 200, `Cache-Control: no-cache="a, no-store", max-age=5`, lasts(5 * s)},
		{Private, 200, "Cache-Control: max-age=-5", lasts(0)},
		{Private, 200, "Cache-Control: max-age=99999999999999999999999", lasts(maxSeconds * s)},
		{Private, 200, "Cache-Control: max-age=5, must-revalidate, stale-while-revalidate=9", lasts(5 * s)},
		{Private, 200, "Cache-Control: max-age=5\nExpires: " + at(90*s), lasts(5 * s)},
		{Private, 200, "Date: " + at(30*s) + "\nExpires: " + at(90*s), lasts(60 * s)},
		{Private, 200, "Expires: " + at(90*s), lasts(90 * s)},
		{Private, 200, "Expires: Wed, 01 Jan 2025 12:01:30 UTC", lasts(90 * s)},
		{Private, 200, "Expires: Wed, 1 Jan 2025 13:01:30 +0100", lasts(90 * s)},
		{Private, 200, "Expires: Wed, 01-Jan-2025 12:01:30 GMT", lasts(90 * s)},
		{Private, 200, "Pragma: no-cache\nLast-Modified: " + at(-100*s), lasts(0)},
		{Private, 200, "Pragma: no-cache\nCache-Control: max-age=5", lasts(5 * s)},
		{Private, 200, `Cache-Control: no-cache="set-cookie", max-age=5, no-cache`, lasts(0)},
		{Private, 200, "Expires: 0\nLast-Modified: " + at(-100*s), lasts(0)},
		{Private, 200, "Last-Modified: " + at(-100*s), Policy{Storable: true, Lifetime: 10 * s}},
		{Private, 500, "Server: x", Policy{}},
		{Private, 500, "Cache-Control: max-age=5", lasts(5 * s)},
		{Private, 206, "Cache-Control: max-age=5", Policy{Explicit: true, Lifetime: 5 * s}},
		{Private, 200, "Vary: cookie, Accept\nVary: Cookie\nAge: 3, 7", Policy{Storable: true, Age: 3 * s, Vary: []string{"Accept", "Cookie"}}},
		{Private, 200, "Vary: *", Policy{Vary: []string{"*"}}},
	} {
		header := http.Header{}
		for line := range strings.SplitSeq(c.header, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			header.Add(name, value)
		}
		if got := PolicyOf(c.kind, c.status, header, noon); !reflect.DeepEqual(got, c.want) {
			t.Errorf("kind %d, status %d, %q: got %+v, want %+v", c.kind, c.status, c.header, got, c.want)
		}
	}
}

func TestAgeCountsAgainstEveryWindow(t *testing.T) {
	header := http.Header{"Cache-Control": {"max-age=10, stale-while-revalidate=5, stale-if-error=20"}, "Age": {"4"}}
	p := PolicyOf(Private, 200, header, time.Time{})
	for ends, usable := range map[time.Duration]func(time.Duration) bool{
		6 * time.Second: p.Fresh, 11 * time.Second: p.UsableWhileRevalidating, 26 * time.Second: p.UsableOnError,
	} {
		if !usable(ends-1) || usable(ends) {
			t.Errorf("a window does not end at %v", ends)
		}
	}
}
