package httpcache

import (
	"net/http"
	"testing"
	"time"
)

func FuzzPolicy(f *testing.F) {
	for _, seed := range []string{"max-age=60, stale-while-revalidate=5", `no-cache="a,\"b", S-MAXAGE=99999999999999999999`, "Mon, 02 Jan 2006 15:04:05 GMT", "*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"Cache-Control", "Age", "Expires", "Last-Modified", "Date", "Vary"} {
			p := PolicyOf(Shared, http.StatusOK, http.Header{name: {text}}, time.Unix(1e9, 0))
			for _, d := range []time.Duration{p.Age, p.Lifetime, p.StaleIfError, p.StaleWhileRevalidate} {
				if d < 0 || d > maxSeconds*time.Second {
					t.Errorf("%s gives %+v", name, p)
				}
			}
		}
		if PolicyOf(Private, http.StatusOK, http.Header{"Cache-Control": {"no-store", text}}, time.Time{}).Storable {
			t.Error("no-store was overruled")
		}
	})
}
