package signals

import "time"

// clockJump is more than drift can come to between two readings.
const clockJump = 250 * time.Millisecond

// serverClock maps a server's times onto ours. The two clocks need not agree:
// each reading of the server's was made between our asking and its answer.
type serverClock struct {
	known bool
	// Our time less the server's lies from least to most.
	least, most time.Duration
}

// observe narrows the difference, and reports whether it has jumped.
func (c *serverClock) observe(asked, server, answered time.Duration) (jumped bool) {
	least, most := asked-server-time.Millisecond, answered-server+time.Millisecond
	if apart := max(least-c.most, c.least-most); !c.known || apart > 0 {
		jumped = c.known && apart > clockJump
		*c = serverClock{true, least, most}
		return jumped
	}
	c.least, c.most = max(c.least, least), min(c.most, most)
	return false
}

func (c *serverClock) unsure() time.Duration { return c.most - c.least }

func (c *serverClock) ours(server time.Duration) time.Duration {
	return server + c.least + c.unsure()/2
}

func (c *serverClock) theirs(ours time.Duration) time.Duration { return ours - c.ours(0) }
