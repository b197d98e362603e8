package engine

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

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
