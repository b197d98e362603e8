package results

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func FuzzAbsorb(f *testing.F) {
	for _, line := range []string{
		`{"cell":{"at":0,"workload":0,"due":2,"sent":2,"latency":{"buckets":"AQI=","max":1000},"privacy":{"tested":"01"}}}`,
		`{"sighting":{"key":"k","route":"page","value":{"text":"1"},"count":1}}`, `{"leak":{"workload":0,"rule":0,"count":1}}`,
		`{"hot_keys":{"span":{"from":0,"to":1},"reads":[{"key":"k","count":1}]}}`, `{"usage":{"at":1,"cpu":1}}`, `{"warning":"w"}`,
	} {
		f.Add(line + "\n" + `{"flushed":1000000000}` + "\n")
	}
	f.Fuzz(func(t *testing.T, lines string) {
		m := newTeam(t, 2)
		m.flush(1, 0)
		m.deliver(1)
		_ = m.all[0].Absorb(1, []byte(lines))
		m.flush(0, 5*time.Second)
		if _, err := Read(m.files[0]); err != nil {
			t.Errorf("a follower spoilt the leader's recording: %v", err)
		}
	})
}

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"39.50", "-1e99", ".0", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if once := NewValue(text); len(once.Text) <= maxValueLength && NewValue(once.Text) != once {
			t.Errorf("%q becomes %q", once, NewValue(once.Text))
		}
	})
}

func TestAbsurdFiguresAreRefused(t *testing.T) {
	const plan = `{"plan":{"format":1,"duration":1000000000,"tick":100000000,"workloads":[{}]}}` + "\n"
	for _, text := range []string{
		`{"plan":{"format":1,"duration":9000000000000000000,"tick":100000000}}`, `{"plan":{"format":1,"duration":1000000000,"tick":1}}`,
		plan + `{"cell":{"at":9000000000000000000}}`, plan + `{"cell":{"due":10,"failed":-5}}`, plan + `{"sample":{"at":9000000000000000000}}`,
		plan + `{"step":{"began":-9000000000000000000}}`, plan + `{"end":{"at":9000000000000000000}}`,
	} {
		if _, err := Read(strings.NewReader(text + "\n")); !errors.Is(err, errImplausible) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestALongValueIsNotKeptWhole(t *testing.T) {
	watch, text := newTeam(t, 1).all[0].Watch("k", "page"), strings.Repeat("x", 1000)
	watch.Observe(Observation{Text: []byte(text)})
	if seen := watch.seen[0]; len(seen.spelling) > maxValueLength || seen.value() != NewValue(text) {
		t.Errorf("it is kept as %+v", seen)
	}
}
