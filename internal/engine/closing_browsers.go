package engine

import "github.com/cachedrill/cachedrill/internal/target"

// lookInBrowsers observes the oldest copy of the key that a browser would still serve.
// One fresh reply, from the server or from another browser, says nothing about that.
func (c *closer) lookInBrowsers(key *writtenKey, route int) {
	r := c.run
	if r.profile.Target.Reads[r.Plan.Reads[route].Name].Browser == nil {
		return
	}
	request, now := key.request(route), r.clock.Now()
	request.Via = target.OldestCopy
	var reply target.Reply
	r.world.Target.Do(request, &reply)
	key.observe(key.views[route], &reply, now, r.clock.Now())
}
