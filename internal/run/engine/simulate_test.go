package engine

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func parse(t testing.TB, text string, set ...string) *profile.Profile {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// testEnv is a simulated environment with nothing but a target.
func testEnv(p *profile.Profile, c clock.Clock, to target.Target) *run.Environment {
	return &run.Environment{Clock: c, Target: to, TargetConfig: p.Target, Simulated: true}
}

func prepareAndRun(p *profile.Profile, env *run.Environment, out io.Writer, stop *run.Stop, options Options) (run.Leftovers, error) {
	prepared, err := preflight.Prepare(p, env, stop)
	if err != nil {
		return run.Leftovers{}, err
	}
	outcome, err := Run(prepared, out, stop, options)
	return outcome.Leftovers, err
}

// simulateInto runs a shop profile in virtual time.
func simulateInto(p *profile.Profile, out io.Writer) error {
	virtual := clock.NewVirtual()
	env, err := connect.Simulated(virtual, p)
	if err != nil {
		return err
	}
	deadlock := virtual.Run(func() {
		_, err = prepareAndRun(p, env, out, run.NewStop(virtual), Options{})
	})
	return errors.Join(deadlock, err, env.Close())
}

func TestAClosedLoopOnInstantRepliesEnds(t *testing.T) {
	p, err := profile.Parse("p.yaml", []byte(`
duration: 1s
shop: {servers: 1, warm: all, defences: [local-cache]}
keys: {count: 10, format: "k${n}"}
workloads: [{name: loop, type: hot-key, key: k1, rate: max, connections: 1, for: 100ms}]
`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := simulateInto(p, &file); err != nil {
		t.Fatal(err)
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	if sent := recording.Cells[0].Sent; sent < 900 || sent > 1000 {
		t.Errorf("sent %d in 100ms, want one about every 100µs", sent)
	}
}
