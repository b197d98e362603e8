package logs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func clockAt(sec int) string {
	return time.Date(2026, 3, 1, 14, 0, sec, 0, time.UTC).Format("02/Jan/2006:15:04:05 -0700")
}

func lineAt(sec, id int) string {
	return fmt.Sprintf("192.0.2.1 - - [%s] \"GET /%d HTTP/1.1\" 200 1\n", clockAt(sec), id)
}

func inOrder(entries []Entry) bool {
	return slices.IsSortedFunc(entries, func(a, b Entry) int { return int(a.At - b.At) })
}

func TestDisorderWithinTheWindowIsUndone(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		files := make([]string, rapid.IntRange(1, 3).Draw(rt, "files"))
		var want, got []int
		for i := range files {
			now := 0
			for range rapid.IntRange(1, 20).Draw(rt, "lines") {
				now += rapid.IntRange(0, 8).Draw(rt, "step")
				sec := now + rapid.IntRange(0, 10).Draw(rt, "disorder")
				files[i] += lineAt(sec, sec)
				want = append(want, sec)
			}
		}
		r := must(Open(Config{Log: saved(t, files...), Reorder: 10 * time.Second}, 1))
		for _, s := range r.sources {
			s.size += smallFile * int64(s.index%2) // some are read line by line
		}
		entries := drain(r)
		for _, e := range entries {
			got = append(got, e.Time.Minute()*60+e.Time.Second())
		}
		slices.Sort(want)
		if !slices.Equal(got, want) || !inOrder(entries) || entries[0].At != 0 || r.Stats().Late != 0 {
			rt.Fatalf("got %v, want %v, %+v", got, want, r.Stats())
		}
	})
}

func TestALateLineIsCountedAndDeliveredAtOnce(t *testing.T) {
	r := must(Open(Config{Log: saved(t, lineAt(0, 0)+lineAt(9, 1)+lineAt(200, 3)+lineAt(201, 4)+lineAt(5, 2))}, 1))
	entries := drain(r)
	if string(entries[2].Path) != "/2" || entries[2].At != entries[1].At || r.Stats().Late != 1 || len(entries) != 5 {
		t.Errorf("%+v, %+v", entries, r.Stats())
	}
}

func TestAWholeSecondIsSpreadBySeedAndKeepsItsOrder(t *testing.T) {
	var text strings.Builder
	for i := range 2000 {
		text.WriteString(lineAt(0, i))
	}
	c := Config{Log: saved(t, text.String())}
	first, again, other := drain(must(Open(c, 1))), drain(must(Open(c, 1))), drain(must(Open(c, 2)))
	for i, e := range first {
		if (e.At-time.Duration(i)*time.Second/2000).Abs() > 50*time.Millisecond || e.At != again[i].At || string(e.Path) != fmt.Sprint("/", i) {
			t.Fatalf("entry %d is %s at %s", i, e.Path, e.At)
		}
	}
	if first[999].At == other[999].At {
		t.Error("the seed changes nothing")
	}
}

func TestADenseLogNarrowsTheWindowAndLosesNothing(t *testing.T) {
	var text strings.Builder
	for i := range 3000 {
		text.WriteString(lineAt(i/100, i))
	}
	r := must(Open(Config{Log: saved(t, text.String())}, 1))
	r.heldLimit = 10_000
	for e := (Entry{}); r.Next(&e); {
		if r.waiting.size > r.heldLimit {
			t.Fatalf("%d bytes are held", r.waiting.size)
		}
	}
	if s := r.Stats(); s.Reads != 3000 || s.Late != 0 || s.Narrowed < time.Second || s.Narrowed > 5*time.Second {
		t.Errorf("%+v", s)
	}
}

func TestFilesAreOpenOnlyWhileNeeded(t *testing.T) {
	var files []string
	for i := range 20 {
		files = append(files, lineAt(i, i)+lineAt(100, i)+lineAt(101, i))
	}
	for size, reads := range map[int64]int{1: 60, smallFile + 1: 0} {
		r := must(Open(Config{Log: saved(t, files...)}, 1))
		r.maxFiles = 2
		for _, s := range r.sources {
			s.size = size
		}
		if entries := drain(r); len(entries) != reads || !inOrder(entries) || (r.Err() == nil) != (reads > 0) {
			t.Errorf("size %d: %d entries, %v", size, len(entries), r.Err())
		}
	}
}

func TestWindowAndFilters(t *testing.T) {
	for want, c := range map[string]Config{
		"14:05:02 /products/2": {From: "2s", To: "2026-03-01T15:05:03+01:00"},
		"14:05:00 HEAD":        {Hosts: []string{"Shop.example"}},
		"14:05:03 /?a=b":       {Statuses: []string{"404", "5xx"}},
		"14:05:04 /a%20b":      {Include: "^/[ap]", Exclude: "products"},
	} {
		c.Log = []string{"testdata/combined.log", "testdata/comb*"}
		if got := shown(c); !strings.HasPrefix(got, want) || strings.Contains(got, "|") {
			t.Errorf("got %q, want only %q", got, want)
		}
	}
}
