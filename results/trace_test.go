package results

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func traced(t *testing.T, plan Plan, run func(*Recorder)) (reads []TracedRead, rec *Recording) {
	t.Helper()
	var file bytes.Buffer
	r := NewRecorder(&file, plan, strings.NewReplacer("hunter2", "[secret]").Replace)
	run(r)
	err := r.Finish(time.Minute, End{At: time.Minute})
	if err == nil {
		rec, err = Read(&file)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, trace := range rec.Traces {
		trace.Each(func(read TracedRead) { reads = append(reads, read) })
	}
	return reads, rec
}

func TestATraceKeepsEachReadThatWasSent(t *testing.T) {
	const ms = time.Millisecond
	plan := onePlan
	plan.Traced = true
	send := func(r *Recorder) {
		r.Request(&Outcome{Key: []byte("a"), Sent: 5 * ms, Ended: 6 * ms, Marks: Marks{Hit: true, HitField: true}})
		r.Request(&Outcome{Key: []byte("b"), Sent: 2 * ms, Ended: 30 * ms, Stalled: 20 * ms, Marks: Marks{HitField: true}})
		r.Request(&Outcome{Key: []byte("a"), Fate: Dropped})
		_, _ = r.Flush(time.Second)
		r.Request(&Outcome{Key: []byte("a"), Sent: 40 * ms, Ended: 43 * ms, Fate: Failed})
		r.EntryKind(EntryKind{Shape: "hunter2:*", Sampled: 3})
	}
	got, rec := traced(t, plan, send)
	if len(got) != 3 || got[0].Key == got[1].Key {
		t.Fatalf("got %+v", got)
	}
	for i, want := range []TracedRead{
		{Sent: 5 * ms, Took: ms, Key: got[0].Key, Hit: true},
		{Sent: 2 * ms, Took: 28 * ms, Key: got[1].Key, Miss: true, Disturbed: true},
		{Sent: 40 * ms, Took: 3 * ms, Key: got[0].Key},
	} {
		if got[i] != want {
			t.Errorf("read %d is %+v, want %+v", i, got[i], want)
		}
	}
	if len(rec.EntryKinds) != 1 || rec.EntryKinds[0].Shape != "[secret]:*" {
		t.Errorf("the kinds are %+v", rec.EntryKinds)
	}

	got, _ = traced(t, plan, func(r *Recorder) {
		for range MaxTraced + 5 {
			r.Request(&Outcome{})
		}
	})
	if len(got) != MaxTraced {
		t.Errorf("%d reads were traced", len(got))
	}
	plan.Workers = 2
	for _, untraced := range []Plan{onePlan, plan} {
		got, _ = traced(t, untraced, send)
		if len(got) > 0 {
			t.Errorf("%+v has a trace", untraced)
		}
	}
}

func TestADamagedTraceIsRefused(t *testing.T) {
	const plan = `{"plan":{"format":1,"tick":1000000000,"duration":1000000000}}` + "\n"
	for trace, sound := range map[string]bool{"AgkAAAAA": true, "AgkAAA==": false, "gA==": false, "/v///////38JAAAAAA==": false} {
		_, err := Read(strings.NewReader(plan + `{"trace":"` + trace + `"}` + "\n"))
		if (err == nil) != sound {
			t.Errorf("%s: %v", trace, err)
		}
	}
}
