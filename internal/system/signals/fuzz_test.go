package signals

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
)

func FuzzSelector(f *testing.F) {
	for _, seed := range []string{"up", `a{b="c", d=~'e|f',}`, `a{b!~"\x00("}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := parseSelector(text); err == nil && (s.metric == "" || len(s.matchers) == 0 && !s.matches(nil)) {
			t.Errorf("it reads as %+v", s)
		}
	})
}

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{`sum by (a) (rate(b{c="]"}[10s:1s])) # d`, "a offset 5m", "a[]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if o, err := outlineOf(text); err == nil && (o.window < 0 || !strings.Contains(text, o.selectors[0])) {
			t.Errorf("it reads as %+v", o)
		}
	})
}

func FuzzPage(f *testing.F) {
	for _, seed := range []string{"# TYPE a counter\na{shard=\"1\"} 5 17\na_sum 1\n", "a{shard=\"\\n\",} NaN", "a{\"b\"} 1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		source := scraper{selectors: []selector{{metric: "a"}}}
		found, err := source.read(strings.NewReader(text), new(atomic.Int64))
		if err != nil {
			return
		}
		for _, config := range []Config{{Counter: "a"}, {Counter: "a", ShareBy: "shard"}} {
			if reading, err := newAccumulator(config).add(found.series); err == nil && (reading.Series == 0 || math.IsNaN(reading.Value) || math.IsInf(reading.Value, 0)) {
				t.Errorf("it reads as %+v", reading)
			}
		}
	})
}

func TestAFloodOfSeriesIsRefused(t *testing.T) {
	source := scraper{selectors: []selector{{metric: "a"}}}
	var page strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&page, "a{series=\"%d\"} 1\n", i)
	}
	var used atomic.Int64
	if found, err := source.read(strings.NewReader(page.String()), &used); err != nil || len(found.series[0]) != 2000 {
		t.Fatalf("a page of several batches: %v", err)
	}
	used.Store(maxSelectedBytes - used.Load() + 1) // by the other endpoints
	if _, err := source.read(strings.NewReader(page.String()), &used); !errors.Is(err, errTooManySeries) {
		t.Errorf("got %v", err)
	}
	if _, err := source.read(strings.NewReader("a{"+strings.Repeat(`b="",`, 1000)+"} 1"), &used); !strings.Contains(fmt.Sprint(err), "over 256 labels") {
		t.Errorf("got %v", err)
	}
}
