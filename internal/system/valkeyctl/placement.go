package valkeyctl

// Placement returns the number of shards and a function that finds a key's, as
// the slots lie now. The function asks no server, so it can place many keys.
func (c *Control) Placement() (count int, shardOf func(key string) int, err error) {
	shards, err := c.topology()
	if err != nil {
		return 0, nil, err
	}
	owners := make([]int, hashSlots)
	for slot := range owners {
		owners[slot], err = owner(shards, slot)
		if err != nil {
			return 0, nil, err
		}
	}
	return len(shards), func(key string) int { return owners[slotOf(key)] }, nil
}
