package results

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var onePlan = Plan{Duration: time.Minute, Tick: time.Second, Workloads: []Workload{{Name: "reads"}}}

func recorded(t rapid.TB, run func(r *Recorder)) (*Recording, []byte) {
	var file bytes.Buffer
	r := NewRecorder(&file, onePlan, strings.NewReplacer("hunter2", "[secret]").Replace)
	run(r)
	if err := r.Finish(time.Minute, End{At: time.Minute}); err != nil {
		t.Fatal(err)
	}
	recording, err := Read(bytes.NewReader(file.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	return recording, file.Bytes()
}

func TestEveryRankLiesWithinItsLimitsHoweverTheRunWasFlushed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		latencies := rapid.SliceOfN(rapid.Int64Range(0, int64(10*time.Minute)), 1, 40).Draw(t, "latencies")
		recording, _ := recorded(t, func(r *Recorder) {
			for _, latency := range latencies {
				r.Request(&Outcome{Ended: time.Duration(latency)})
				if rapid.Bool().Draw(t, "flush") {
					_, _ = r.Flush(time.Second)
				}
			}
		})
		if len(recording.Cells) != 1 || recording.Cells[0].Sent != int64(len(latencies)) {
			t.Fatalf("cells %+v", recording.Cells)
		}
		var all Distribution
		all.Add(recording.Cells[0].Latency)
		slices.Sort(latencies)
		for i, latency := range latencies {
			least, most := all.Rank(int64(i + 1))
			if d := time.Duration(latency); d < least || d > most || most-least > d/100+time.Microsecond {
				t.Fatalf("rank %d is %v, given as %v to %v", i+1, d, least, most)
			}
		}
	})
}

func TestLateSlowSamplesAreInThePercentiles(t *testing.T) {
	var all Distribution
	all.Record(time.Millisecond, 1_000_000)
	all.Record(2*time.Hour, 200_000)
	if fast, slow := all.Percentile(83), all.Percentile(84); fast > 1010*time.Microsecond || slow < 59*time.Minute || all.Max() != 2*time.Hour {
		t.Errorf("p83 %v, p84 %v, max %v", fast, slow, all.Max())
	}
}

func TestSightingsSurviveFlushesAndOvertaking(t *testing.T) {
	recording, _ := recorded(t, func(r *Recorder) {
		watch := r.Watch("k7", "product")
		for _, read := range []struct {
			text        string
			sent, ended time.Duration
		}{{"49", 1, 2}, {"39", 3, 4}, {"49.0", 5, 6}, {"49.0", 7, 8}, {"39", 10, 11}, {"49", 9, 12}} {
			watch.Observe(Observation{Text: []byte(read.text), Sent: read.sent, Ended: read.ended, Hit: read.sent != 5, Miss: read.sent == 5})
			_, _ = r.Flush(read.ended)
		}
	})
	want := []Sighting{
		{Key: "k7", Route: "product", Value: Value{Text: "49"}, FirstEnd: 2, LastSent: 9, Replaced: 11, Count: 4, Resumed: 5, Hits: 3, Misses: 1, LastMissSent: 5, LastMissEnd: 6},
		{Key: "k7", Route: "product", Value: Value{Text: "39"}, FirstEnd: 4, LastSent: 10, Count: 2, Resumed: 10, Hits: 2},
	}
	if !slices.Equal(recording.Sightings, want) {
		t.Errorf("got %+v\nwant %+v", recording.Sightings, want)
	}
}

func TestAValueThatChangesByItselfOverflows(t *testing.T) {
	recording, _ := recorded(t, func(r *Recorder) {
		watch := r.Watch("k7", "product")
		for i := range valuesPerFlush + 100 {
			watch.Observe(Observation{Text: fmt.Append(nil, i), Sent: time.Duration(i), Ended: time.Duration(i + 1)})
		}
	})
	if last := recording.Sightings[len(recording.Sightings)-1]; len(recording.Sightings) != valuesPerFlush+1 || !last.Overflow || last.Count != 100 {
		t.Errorf("%d sightings, the last %+v", len(recording.Sightings), last)
	}
}

func TestNumbersCompareAsNumbers(t *testing.T) {
	for text, want := range map[string]string{
		"3900.0": "3900", "3.9e3": "3900", "+039.50": "39.5", "-0": "0", "1e999": "1e999", "0x10": "0x10", "1/2": "1/2",
		"9007199254740993": "9007199254740993",
	} {
		if got := NewValue(text).Text; got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
	if long := strings.Repeat("x", 500); NewValue(long+"a") == NewValue(long+"b") || len(NewValue(long).Text) > 100 {
		t.Error("long values must stay distinct, and short in the recording")
	}
}

func TestAHotKeyIsFoundAmongManyAndNeverOvercounted(t *testing.T) {
	recording, _ := recorded(t, func(r *Recorder) {
		for i := range 50_000 {
			r.Request(&Outcome{Key: fmt.Append(nil, i)})
			if i%10 == 0 {
				r.Request(&Outcome{Key: []byte("hot"), Marks: Marks{HitField: true}})
			}
		}
	})
	top := recording.HotKeys[0]
	if top.Reads[0].Key != "hot" || top.Reads[0].Count > 5000 || top.Reads[0].Count < 4900 || top.Misses[0] != (KeyCount{"hot", 5000}) {
		t.Errorf("got %+v", top)
	}
}

func TestARecordingCutAnywhereOpensWithoutItsEnd(t *testing.T) {
	_, file := recorded(t, func(r *Recorder) {
		r.Request(&Outcome{Ended: time.Millisecond})
		r.Warn("the password is hunter2")
	})
	if bytes.Contains(file, []byte("hunter2")) {
		t.Error("a secret reached the file")
	}
	for cut := bytes.IndexByte(file, '\n') + 1; cut < len(file); cut++ {
		if recording, err := Read(bytes.NewReader(file[:cut])); err != nil || recording.End != nil {
			t.Fatalf("cut at %d: %v", cut, err)
		}
	}
}

func TestAFinishedRecordingThatWasChangedIsRefused(t *testing.T) {
	_, whole := recorded(t, func(r *Recorder) {
		r.Request(&Outcome{Fate: TimedOut})
		r.Request(&Outcome{Due: time.Second, Ended: 2 * time.Second})
	})
	file := string(whole)
	lines := strings.SplitAfter(file, "\n")
	for name, changed := range map[string]string{
		"a lost line":          strings.Replace(file, lines[1], "", 1),
		"a repeated line":      strings.Replace(file, lines[2], lines[2]+lines[2], 1),
		"a changed count":      strings.Replace(file, `"timeouts":1`, `"timeouts":0`, 1),
		"a changed end":        strings.Replace(file, `"restored":0`, `"restored":1`, 1),
		"a line after the end": file + lines[2],
	} {
		if _, err := Read(strings.NewReader(changed)); !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := Read(strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n"))); err != nil {
		t.Errorf("Windows line ends: %v", err)
	}
}

func TestDamagedRecordingsAreRefused(t *testing.T) {
	const plan = `{"plan":{"format":1,"tick":1000000,"duration":1,"workloads":[{}]}}` + "\n"
	for file, want := range map[string]string{
		"":                                      "empty",
		"{}\n":                                  "not a cachedrill recording",
		`{"plan":{"format":2}}` + "\n":          "upgrade cachedrill",
		plan + "{\n":                            "line 2",
		plan + `{"cell":{"workload":1}}` + "\n": "no workload number 1",
		plan + `{"cell":{"lag":{"buckets":"//8DAQ=="}}}` + "\n": "impossible bucket",
	} {
		if _, err := Read(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func TestTimeOrdersWritesBeforeVersionsDo(t *testing.T) {
	write := func(sent, ended time.Duration, outcome WriteOutcome, version int64) *Write {
		return &Write{Sent: sent, Ended: ended, Outcome: outcome, Version: Version{version, version > 0}}
	}
	for name, c := range map[string]struct {
		a, b    *Write
		ordered bool
	}{
		"sent after, with a lower version": {write(0, 2, Acknowledged, 9), write(3, 4, Acknowledged, 1), true},
		"overlapping, with versions":       {write(1, 5, Acknowledged, 1), write(0, 4, Acknowledged, 2), true},
		"overlapping, without":             {write(0, 5, Acknowledged, 0), write(1, 4, Acknowledged, 0), false},
		"after one that may land late":     {write(0, 2, Uncertain, 0), write(3, 4, Acknowledged, 0), false},
	} {
		if c.b.NewerThan(c.a) != c.ordered || c.a.NewerThan(c.b) {
			t.Error(name)
		}
	}
}
