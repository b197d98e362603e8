package control

import (
	"testing"
	"time"
)

func TestARestartIsToldFromAnotherServer(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	known := ServerID{Cluster: "7", Address: "10.0.0.1:5432", Slot: "a", Started: at(10), Seen: at(20)}
	for name, c := range map[string]struct {
		other ServerID
		want  bool
	}{
		"restarted":                      {ServerID{Cluster: "7", Address: "10.0.0.1:5432", Slot: "a", Started: at(30)}, true},
		"back at another address":        {ServerID{Cluster: "7", Address: "10.0.0.2:5432", Slot: "a", Started: at(30)}, true},
		"promoted, so without its slot":  {ServerID{Cluster: "7", Address: "10.0.0.1:5432", Started: at(30)}, true},
		"another that took its address":  {ServerID{Cluster: "7", Address: "10.0.0.1:5432", Slot: "b", Started: at(30)}, false},
		"a lookalike that was up before": {ServerID{Cluster: "7", Address: "10.0.0.1:5432", Started: at(15)}, false},
		"a new one without a slot":       {ServerID{Cluster: "7", Address: "10.0.0.2:5432", Started: at(30)}, false},
		"another cluster in its place":   {ServerID{Cluster: "8", Address: "10.0.0.1:5432", Slot: "a", Started: at(30)}, false},
	} {
		if got := known.RestartedAs(c.other); got != c.want || known.Same(c.other) {
			t.Errorf("%s: restarted %v, the same process %v", name, got, known.Same(c.other))
		}
	}
}
