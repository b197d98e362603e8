package valkeyctl

// Sizes implements control.CacheSizes. Unlike STRLEN, MEMORY USAGE does not count as a use of the entry.
func (c *Control) Sizes(keys []string) ([]int64, error) {
	if c.nodes.front.isProxy() {
		return nil, nil // a proxy may hang up on a command that it does not know
	}
	replies, err := c.onKeys(keys, func(_, key string) []string { return []string{"MEMORY", "USAGE", key} })
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(replies))
	for i := range replies {
		if replies[i].IsInt64() {
			sizes[i], _ = replies[i].AsInt64() // it is one
		}
	}
	return sizes, nil
}
