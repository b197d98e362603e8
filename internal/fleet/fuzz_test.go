package fleet

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

func FuzzMessages(f *testing.F) {
	for _, seed := range []string{`{"index":1,"self":"a","lines":"e30K","ended":true,"late":9000000000000000000}`, `{"index":1,"from":-9223372036854775808,"lines":"e30K"}`,
		`{"index":1,"ended":true,"offset":{"uncertainty":9000000000000000000}}`, `{"index":2,"stop":"x"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n := &node{Pod: Pod{Spec: &Spec{Workers: 2, Pods: 2}}, clock: clock.NewReal(), dir: t.TempDir()}
		var file bytes.Buffer
		c := newFollowerSet(n, func(string) {}, func(string) {})
		c.recorder = results.NewRecorder(&file, results.Plan{Duration: time.Minute, Tick: time.Second, Workers: 2}, strings.Clone)
		var b heartbeat
		if json.Unmarshal([]byte(text), &b) == nil {
			_, _ = c.receive(b)
		}
		_, _ = c.recorder.Flush(time.Second)
		if _, err := results.Read(&file); err != nil {
			t.Errorf("a beat spoilt the leader's recording: %v", err)
		}
		var part journalPart
		if d := (&standby{node: n}); json.Unmarshal([]byte(text), &part) == nil {
			if _, err := d.take(part); err == nil && d.size != int64(len(part.Lines)) {
				t.Errorf("the standby took %d of %d bytes", d.size, len(part.Lines))
			}
		}
	})
}
