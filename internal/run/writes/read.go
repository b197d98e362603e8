package writes

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// database stands for database.value among the indexes of the read routes.
const database = -1

// reading is one read of a key that is no part of the load.
type reading struct {
	value
	// otherType is set for an entry in a cache that is no string.
	absent, otherType bool
	version           results.Version
	// body is the whole reply, or from a cache the snapshot of its entry.
	body []byte
	// cached says how the reply shows that it came from a cache, if it does.
	cached string
	// problem says why the read showed nothing, and mayPass whether waiting could cure that.
	problem           string
	mayPass, degraded bool
}

func (r reading) recorded() results.Value {
	if r.absent {
		return results.Value{Absent: true}
	}
	return r.value.recorded()
}

// read takes "not found" for a value like any other.
func (k *Key) read(c *client, route int) reading {
	if route == database {
		return k.readRow(c)
	}
	request := k.Request(route)
	request.AllowAbsence()
	var reply target.Reply
	raw := c.send(request, &reply)
	return k.set.readingOf(route, &reply, raw)
}

func (k *Key) readRow(c *client) reading {
	if c.system.Row == nil {
		return reading{problem: "the profile has no database.value"}
	}
	if last, givenUp := c.givenUp(false); givenUp {
		return reading{problem: last, mayPass: true}
	}
	c.awaitTurn()
	text, found, err := c.system.Row(k.ID)
	reply := target.Reply{}
	if err != nil {
		reply = target.Reply{Fate: results.Failed, Cause: err.Error()}
	}
	c.adapt(false, &reply, 0)
	return reading{value: value{text: text}, absent: err == nil && !found, problem: reply.Cause, mayPass: err != nil}
}

func (ks *Keys) readingOf(route int, reply *target.Reply, raw target.Raw) reading {
	config := ks.profile.Target.Reads[ks.readNames[route]]
	r := reading{version: reply.Version, body: raw.Body, cached: raw.CacheHeader(), degraded: reply.Degraded}
	if reply.Hit && !ks.targetIsCache() {
		r.cached = "its hit test"
	}
	switch {
	case reply.NotFound(), ks.targetIsCache() && reply.Fate == results.Answered && !reply.Hit:
		r.absent = true
	case reply.Class() == target.WrongType:
		r.otherType, r.text = true, "no string"
	case reply.Fate != results.Answered:
		r.problem, r.mayPass = reply.Problem(), mayPass(reply)
	case reply.Degraded:
		r.problem = "the answer was degraded"
	case !reply.HasValue:
		r.problem = "the reply has nothing at " + config.Value.String()
	default:
		r.value = value{string(reply.Value), raw.JSONAt(config.Value)}
	}
	return r
}

// targetIsCache reports whether the keys are a cache's entries, which have an expiry and may go at any time.
func (ks *Keys) targetIsCache() bool {
	_, isCache := ks.system.Target.(target.Cache)
	return isCache
}

// A read whose answer is needed is tried readTries times, further and further apart.
const (
	readTries = 3
	readPause = 200 * time.Millisecond
)

func (k *Key) readWithRetry(c *client, route int) (r reading) {
	for try := range readTries {
		c.system.Clock.Sleep(time.Duration(try) * readPause)
		r = k.read(c, route)
		if r.problem == "" {
			break
		}
	}
	return r
}

// Readout sends one read for the recording. It counts in no workload, and is timed by the run's clock.
func (k *Key) Readout(run clock.Clock, request *target.Request) results.Readout {
	var reply target.Reply
	request.AllowAbsence()
	readout := results.Readout{Sent: run.Now()}
	k.set.system.Target.Do(request, &reply)
	readout.Ended, readout.Hit = run.Now(), reply.Hit
	switch {
	case reply.NotFound():
		readout.Value.Absent = true
	case reply.Degraded:
		readout.Problem = "the answer was degraded"
	case reply.Fate != results.Answered || !reply.HasValue:
		readout.Problem = cmp.Or(reply.Cause, "the reply had no value")
	default:
		readout.Value, readout.Version = results.NewValue(string(reply.Value)), reply.Version
	}
	readout.Original = readout.Problem == "" && slices.Contains(k.before, readout.Value)
	return readout
}
