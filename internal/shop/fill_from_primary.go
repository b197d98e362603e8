package shop

// fillFromPrimary takes the lagging replica out of the race, and puts every miss on the
// primary. A fill that queried before a commit can still land after its invalidation.
func fillFromPrimary(e *entrySteps) {
	fill := e.fill
	e.fill = func(m miss) (Answer, error) {
		m.from = Primary
		return fill(m)
	}
}

// FillSource is the database server that answers the shop's misses.
func (c *Config) FillSource() Role {
	if c.uses("fill-from-primary") {
		return Primary
	}
	return Replica
}
