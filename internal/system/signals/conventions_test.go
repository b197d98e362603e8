package signals

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestASampleWithATimestampNeedsAResolution(t *testing.T) {
	const page = "n{a=\"old\"} 7 1700000000000\nn{a=\"live\"} 1"
	for want, config := range map[string]Config{
		"n has a timestamp": {Counter: "n"}, "8": {Counter: "n", Resolution: 15 * time.Second}, "1": {Counter: `n{a="live"}`},
	} {
		if got := readings(t, config, page)[0]; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", config.Counter, got, want)
		}
	}
}

func TestLabelValuesAreQuotedAsInPromQL(t *testing.T) {
	const page = `n{a="x.y"} 1` + "\n" + `n{a="x-y"} 2` + "\n" + `n{a="it's \"z\""} 4`
	for selector, want := range map[string]string{
		`n{a=~"x\\.y"}`: "1", `n{a=~'x\\.y|x-y'}`: "3", "n{a=~`x\\.y`}": "1", `n{a!~'x\\.y'}`: "6", `n{a='it\'s "z"'}`: "4",
	} {
		if got := readings(t, Config{Gauge: selector}, page)[0]; got != want {
			t.Errorf("%s: got %s, want %s", selector, got, want)
		}
	}
}

func TestAnEvictedStatementCountsFromZero(t *testing.T) {
	var calls map[string]float64
	source := NewCounter(SeriesFunc(func() (map[string]float64, error) { return calls, nil }))
	var totals []float64
	for _, calls = range []map[string]float64{{"a": 50}, {}, {"a": 60}} {
		totals = append(totals, read(t, source).Value)
	}
	if want := "[50 50 110]"; fmt.Sprint(totals) != want {
		t.Errorf("got %v, want %s", totals, want)
	}
}

func TestAnEmptiedDatabaseHasNoKeys(t *testing.T) {
	fields := map[string]string{}
	source := open(t, Config{Info: "db0.keys", As: "gauge"}, Systems{Info: func() (map[string]map[string]string, error) {
		return map[string]map[string]string{"a:1": fields}, nil
	}})
	wantRefusal(t, source, "no field db0.keys")
	fields["db0"] = "keys=7,expires=0"
	full := read(t, source).Value
	clear(fields)
	if flushed := read(t, source).Value; full != 7 || flushed != 0 {
		t.Errorf("got %v and then %v keys", full, flushed)
	}
}
