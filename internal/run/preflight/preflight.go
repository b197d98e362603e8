// Package preflight probes a system before a run, and says what the run would do. It sends no load, write or fault.
package preflight

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// ErrStopped is returned by a preflight that was told to stop.
var ErrStopped = errors.New("stopped before any load was sent")

// PreparedRun is a run that passed preflight. It can be run once.
type PreparedRun struct {
	Profile  *profile.Profile
	Env      *run.Environment
	Plan     results.Plan
	Warnings []string

	Faults  *fault.Plan
	Written *writes.Keys
	// Filler is the target if the run fills it, and otherwise nil.
	Filler target.Filler
	// Filled describes what it will add.
	Filled control.Filler
	// LayerProbes say what each layer held of some written keys. They are timed by Env.Clock.
	LayerProbes []results.Look

	routes  []routeProbes
	signals []signalReading
	failed  []results.FailedRequest
}

func newPreparedRun(p *profile.Profile, env *run.Environment) *PreparedRun {
	r := &PreparedRun{Profile: p, Env: env, Plan: p.Plan(), Faults: &fault.Plan{}}
	r.Plan.Target, r.Plan.Simulated, r.Plan.Strict = env.Description, env.Simulated, true
	if p.Shop != nil {
		r.Plan.Defences = p.Shop.InForce()
	}
	if p.Target.Fill {
		r.Filler, _ = env.Target.(target.Filler)
	}
	return r
}

// Prepare probes every read route, signal and privilege, and reads the keys that will be written.
func Prepare(p *profile.Profile, env *run.Environment, stop *run.Stop) (*PreparedRun, error) {
	r := newPreparedRun(p, env)
	r.Warnings, r.Plan.Traced = p.Warnings(), !env.Simulated
	env.System.KeyID, env.System.LooksLikeID = p.Catalog().ID, p.LooksLikeID()
	env.System.Pages = pagesOf(env, p.Catalog())
	env.System.SetPreflight(true)
	r.capRate()
	err := errors.Join(problem.Under("chaos", r.prepareFaults()), r.probeTarget(), r.probeSignals())
	if err == nil {
		r.Written = writes.Plan(p, env.WriteSystem(), env.Simulated)
		r.Written.Remember(env.History)
		err = r.Written.ReadOriginals(stop.Event())
	}
	switch {
	case stop.Fired():
		return nil, ErrStopped
	case err != nil:
		return nil, p.Locate(err)
	}
	r.Warnings = slices.Concat(r.Warnings, r.Faults.Warnings(), r.Written.Warnings)
	r.Plan.Lifetimes = r.statedLifetimes()
	r.probeLayers()
	r.failed = env.Exchanges.Failures(0)
	env.Exchanges.ForgetFailures()
	return r, nil
}

// prepareFaults also puts the steps into the plan again, since only now is it known how many shards one rolls through.
func (r *PreparedRun) prepareFaults() error {
	steps, err := fault.Unroll(r.Profile.Chaos, r.Profile.Duration, r.Env.System)
	if err != nil {
		return err
	}
	r.Plan.Steps = nil
	for _, step := range steps {
		r.Plan.Steps = append(r.Plan.Steps, step.Planned(r.Profile.Duration))
	}
	r.Faults, err = fault.Prepare(steps, r.Env.System)
	return err
}

// PrepareFollower is Prepare for a worker that only reads, and so probes only the target. digest is the leader's.
func PrepareFollower(p *profile.Profile, env *run.Environment, digest string) (*PreparedRun, error) {
	r := newPreparedRun(p, env)
	r.Written = writes.Plan(p, env.WriteSystem(), true)
	if r.Digest() != digest {
		return nil, errors.New("this worker plans another load than the leader; give all workers the same image, key files and logs")
	}
	if err := r.probeTarget(); err != nil {
		return nil, env.Exchanges.Explain(p.Locate(err))
	}
	env.Exchanges.ForgetFailures()
	return r, nil
}

// WarmUp returns the profile's warm-up as a run of its own, or nil if there is none.
func (r *PreparedRun) WarmUp() *PreparedRun {
	p := r.Profile.WarmUpProfile()
	if p == nil {
		return nil
	}
	warm := newPreparedRun(p, r.Env)
	warm.Written, warm.Plan.Workers = writes.Plan(p, r.Env.WriteSystem(), true), r.Plan.Workers
	warm.Plan.Signals = slices.DeleteFunc(slices.Clone(r.Plan.Signals), func(s results.Signal) bool { return !p.WatchesLive(s.Name) })
	return warm
}

// Digest sums up the planned load and the written keys. It differs on a worker that was given other files or options.
func (r *PreparedRun) Digest() string {
	p := r.Profile
	plan, _ := json.Marshal([]any{r.Plan.Seed, r.Plan.Scale, r.Plan.Duration, r.Plan.Tick, r.Plan.Workloads, r.Plan.Reads}) // plain data
	text := fmt.Appendf(plan, "%d %q %q", p.Catalog().Len(), p.Catalog().ID(1), p.Catalog().ID(p.Catalog().Len()))
	for _, w := range p.Workloads {
		text = fmt.Appendf(text, " %.0f %q", w.Expected(p.Catalog(), p.Duration, p.Scale(), 0, p.Duration), w.DescribeLog())
	}
	for _, key := range r.Written.All {
		text = fmt.Appendf(text, " %q", key.ID)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// ChangesSystem reports whether a killed run could leave something behind that has an undo.
func (r *PreparedRun) ChangesSystem() bool {
	return !r.Env.Ephemeral && (len(r.Profile.Chaos) > 0 || r.Profile.Target.Fill || r.Written.Restores())
}

// Stream returns a share of a workload's requests. The zero Share is all of them.
func (r *PreparedRun) Stream(w workloads.Workload, share workloads.Share) *workloads.Stream {
	p := r.Profile
	return w.Stream(workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: p.Scale(), Workloads: p.Workloads, Share: share})
}

// Redact masks the profile's secrets, and the credentials within a value that is a JSON object.
func (r *PreparedRun) Redact(text string) string {
	if strings.HasPrefix(text, "{") {
		text = secrets.InText(text).Masked()
	}
	return r.Profile.Secrets().Redact(text)
}

// Warnf adds a warning, for the user and the recording.
func (r *PreparedRun) Warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
