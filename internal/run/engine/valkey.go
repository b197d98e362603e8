package engine

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
	"github.com/cachedrill/cachedrill/results"
)

// openValkey connects to a Valkey target, unless that has been done or the target is none.
func (w *Environment) openValkey(p *profile.Profile) error {
	if w.Target != nil || p.Shop != nil || !p.Target.IsValkey() {
		return nil
	}
	server, err := p.TargetServer()
	if err != nil {
		return problem.Under("target", err)
	}
	// Workers start at different places in the sequence of jitters.
	options := valkeytarget.Options{Server: server, Env: p.Secrets().Env, Seed: p.Seed + uint64(w.Share.Index)<<56}
	for _, workload := range p.Workloads {
		options.Written = append(options.Written, workload.WrittenIDs(p.Catalog(), p.Seed)...)
	}
	client, err := valkeytarget.Open(p.Target, options)
	if err != nil {
		return problem.Under("target", err)
	}
	w.Target, w.System.Filler, w.Description = client, client, p.Secrets().Redact(client.String())
	return nil
}

// tryValkey reads one key, and checks that fills can be taken back.
func (c *PreparedRun) tryValkey() error {
	config := c.profile.Target
	name := config.ReadNames()[0]
	request := c.sampleRequests(name)[0]
	trial := RouteProbe{Route: name, Key: string(request.ID)}
	c.env.Target.Do(&request, &trial.Reply)
	c.Routes = append(c.Routes, trial)
	switch reply := &trial.Reply; {
	case reply.Cause == "error WRONGTYPE":
		return problem.At("target", "the entry for %q is no string, and only GET is sent; point key at entries that are strings", trial.Key)
	case reply.Unsent, slices.Contains([]string{"error NOAUTH", "error NOPERM", "error reply"}, reply.Cause):
		return problem.At("target.url", "reading %q got: %s", trial.Key, reply.Problem())
	case reply.Fate != results.Answered:
		c.warnf("preflight read %q and got: %s", trial.Key, reply.Problem())
	}
	return c.checkFiller()
}

// describeEntry is describeTrial for Valkey. It shows no value: that is the user's data, and may be binary.
func describeEntry(t RouteProbe) string {
	if t.Reply.Hit {
		return fmt.Sprintf("%q: hit", t.Key)
	}
	return fmt.Sprintf("%q: miss", t.Key)
}
