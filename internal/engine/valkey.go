package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/internal/valkeytarget"
	"github.com/cachedrill/cachedrill/results"
)

// largestOriginal bounds a value that is kept in memory and in the journal, to be restored.
const largestOriginal = 1 << 20

// openValkey connects to a Valkey target, unless that has been done or the target is none.
func (w *World) openValkey(p *profiles.Profile) error {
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
func (c *Checked) tryValkey() error {
	config := c.profile.Target
	name := config.ReadNames()[0]
	request := c.sampleRequests(name)[0]
	trial := RouteTrial{Route: name, Key: string(request.ID)}
	c.world.Target.Do(&request, &trial.Reply)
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
func describeEntry(t RouteTrial) string {
	if t.Reply.Hit {
		return fmt.Sprintf("%q: hit", t.Key)
	}
	return fmt.Sprintf("%q: miss", t.Key)
}

// snapshotKey is readKey for a cache, where a key that is not there is no mistake, and is restored by removing it.
func (c *Checked) snapshotKey(from target.Snapshotter, key *writtenKey, take func()) error {
	var reply target.Reply
	var original string
	for try := range housekeepingTries {
		c.world.Clock.Sleep(time.Duration(try) * housekeepingPause)
		take()
		if original = from.Snapshot(key.request(0), &reply); reply.Fate == results.Answered {
			break
		}
	}
	switch text := string(reply.Value); {
	case reply.Fate != results.Answered:
		return problem.At("target", "%q will be written, but its value and expiry cannot be read: %s; write only entries that are strings, on a server that has PEXPIRETIME",
			key.id, reply.Problem())
	case len(text) > largestOriginal:
		return problem.At("target", "%q will be written, and its %s bytes are too many to save for restoring; write another key", key.id, units.Count(len(text)))
	case c.profile.Secrets().Redact(text) != text:
		return problem.At("target", "the value of %q holds a secret, so it cannot be saved for restoring; write another key", key.id)
	}
	key.noteBefore(&reply)
	key.views[0].before = results.Observation{Text: reply.Value, Absent: !reply.Hit, Sent: beforeLoad, Ended: beforeLoad}
	key.uses[0].original = []byte(original)
	return nil
}
