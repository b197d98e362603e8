package dispatch_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	shardTimeout = 500 * time.Millisecond
	// leadIn is how long after its start the engine begins the load.
	leadIn = 100 * time.Millisecond
)

// shards is a cluster of three in virtual time. From 1s to 2s, those in troubled are paused or dead.
type shards struct {
	clock     *clock.Virtual
	roundTrip time.Duration
	troubled  [3]bool
	dead      bool

	inFlight, maxInFlight int
	reads                 map[string]int
}

func (*shards) Close()        {}
func (*shards) Sharded() bool { return true }

func (*shards) NodeOf(request *target.Request) int { return int(request.ID[len(request.ID)-1]) % 3 }

func (*shards) Do(_ *target.Request, reply *target.Reply) { reply.Reset() }

func (*shards) Probe(*target.Request) target.Probe { return target.Probe{} }

func (s *shards) DoBatch(node int, batch []target.Exchange) {
	took, fate := s.roundTrip, results.Answered
	if now := s.clock.Now() - leadIn; s.troubled[node] && now >= time.Second && now < 2*time.Second {
		took += 2*time.Second - now
		if s.dead {
			took, fate = 0, results.Failed
		} else if took > shardTimeout {
			took, fate = shardTimeout, results.TimedOut
		}
	}
	s.inFlight += len(batch)
	s.maxInFlight = max(s.maxInFlight, s.inFlight)
	s.clock.Sleep(took)
	s.inFlight -= len(batch)
	for _, x := range batch {
		x.Reply.Reset()
		x.Reply.Fate = fate
		s.reads[string(x.Request.ID)]++
	}
}

// loop returns the counts of the half seconds from 0.5s, 1.3s and 2.5s, and of the whole run.
func (s *shards) loop(t *testing.T, workload string) (before, during, after, all results.Counts) {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(`
duration: 3s
target: {url: "redis://127.0.0.1:1", timeout: 500ms, max_in_flight: 200}
keys: {count: 9000}
workloads: [{name: loop, rate: max, `+workload+`}]`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s.clock, s.reads = clock.NewVirtual(), map[string]int{}
	var file bytes.Buffer
	deadlock := s.clock.Run(func() {
		var prepared *preflight.PreparedRun
		stop := run.NewStop(s.clock)
		prepared, err = preflight.Prepare(p, &run.Environment{Clock: s.clock, Target: s, TargetConfig: p.Target, Simulated: true}, stop)
		if err == nil {
			_, err = engine.Run(prepared, &file, stop, engine.Options{})
		}
	})
	if deadlock != nil || err != nil {
		t.Fatal(deadlock, err)
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range recording.Cells {
		all.Add(cell.Counts)
		for from, sum := range map[time.Duration]*results.Counts{500: &before, 1300: &during, 2500: &after} {
			if at := cell.At / time.Millisecond; at >= from && at < from+500 {
				sum.Add(cell.Counts)
			}
		}
	}
	return before, during, after, all
}

func TestClosedLoopPassesATroubledShardBy(t *testing.T) {
	for name, c := range map[string]struct {
		shards
		connections string
	}{
		"paused":         {shards{troubled: [3]bool{1: true}}, "40"},
		"two paused":     {shards{troubled: [3]bool{true, true}}, "40"},
		"dead":           {shards{troubled: [3]bool{1: true}, dead: true}, "40"},
		"one connection": {shards{troubled: [3]bool{1: true}}, "1"},
	} {
		c.roundTrip = 4 * time.Millisecond
		before, during, after, _ := c.loop(t, "type: zipf, connections: "+c.connections)
		if answered := during.Sent - during.Errors(); answered < before.Sent*9/10 {
			t.Errorf("%s: %d reads were answered in the trouble, and %d before it", name, answered, before.Sent)
		}
		// The shard's reads must not just vanish, or its trouble would pass.
		if failed := during.Dropped + during.Errors(); failed < during.Due/10 || during.Lost > 0 {
			t.Errorf("%s: in the trouble: %+v", name, during)
		}
		if after.Due != before.Due || after.Sent != after.Due || after.Errors() > 0 || c.maxInFlight > 200+3*40 {
			t.Errorf("%s: before: %+v, after: %+v, with up to %d in flight", name, before, after, c.maxInFlight)
		}
	}
}

func TestClosedLoopStaysClosedIfNoShardIsHeldUp(t *testing.T) {
	for name, c := range map[string]struct {
		shards
		workload string
	}{
		"all far away":          {shards{roundTrip: 300 * time.Millisecond}, "type: zipf"},
		"all paused":            {shards{roundTrip: 4 * time.Millisecond, troubled: [3]bool{true, true, true}}, "type: zipf"},
		"only the paused":       {shards{roundTrip: 4 * time.Millisecond, troubled: [3]bool{1: true}}, `type: hot-key, key: "1"`},
		"nothing is the matter": {shards{roundTrip: 4 * time.Millisecond}, "type: zipf"},
	} {
		_, during, _, all := c.loop(t, c.workload+", connections: 40")
		if name == "all paused" {
			if during.Due > 200 {
				t.Errorf("%s: the loop spins: %+v", name, during)
			}
		} else if c.maxInFlight != 40 || all.Sent != all.Due {
			t.Errorf("%s: up to %d were in flight: %+v", name, c.maxInFlight, all)
		}
	}
}

func TestClosedScanAccountsForEachKeyOfAPausedShard(t *testing.T) {
	s := shards{roundTrip: 8 * time.Millisecond, troubled: [3]bool{1: true}}
	_, _, _, all := s.loop(t, "type: scan, connections: 40")
	if all.Due != 9000 || all.Dropped == 0 || int64(len(s.reads)) != all.Sent {
		t.Errorf("%d keys were read: %+v", len(s.reads), all)
	}
}
