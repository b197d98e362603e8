// Package profiles reads and checks profiles. The built-in ones are in the package below it.
//
// It shows the parts of a profile that the other public packages work on. The keys that
// say how to reach a system are checked, but not shown. To run a profile, see the package drill.
package profiles

import (
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Profile is a checked profile, with its overrides applied.
type Profile struct {
	Name        string
	Description string
	Seed        uint64
	Duration    time.Duration
	// Catalog has the keys that exist.
	Catalog    *workloads.Catalog
	Workloads  []workloads.Workload
	Chaos      []chaos.Step
	Assertions []assertions.Assertion
	// Plan is what a recording of the profile begins with.
	Plan results.Plan
}

// Options change a profile as it is loaded. The zero value changes nothing.
type Options struct {
	// Naive applies the profile's naive overrides, before Set.
	Naive bool
	// Set holds overrides in the form PATH=YAML.
	Set []string
}

// Load reads the profile in a file, or else the built-in one of that name. It opens
// the key file and the logs that the profile names, and makes no connection.
// An error has a line for each problem, with its place and a remedy.
func Load(source string, options Options) (*Profile, error) {
	p, err := profile.Load(source, profile.Options{Naive: options.Naive, Set: options.Set})
	if err != nil {
		return nil, err
	}
	return &Profile{
		Name: p.Name, Description: p.Description, Seed: p.Seed, Duration: p.Duration,
		Catalog: p.Catalog(), Workloads: p.Workloads, Chaos: fault.ConvertSteps[chaos.Step](p.Chaos), Assertions: p.Assertions, Plan: p.Plan(),
	}, nil
}

// LoadAssertions reads only a profile's assertions, and checks them against the plan of a
// recorded run. It needs none of the files or environment variables that the profile names.
func LoadAssertions(source string, plan results.Plan) ([]assertions.Assertion, error) {
	bounds, err := profile.LoadBounds(source, nil, plan)
	if err != nil {
		return nil, err
	}
	return bounds.Assertions, nil
}
