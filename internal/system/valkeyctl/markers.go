package valkeyctl

const (
	markerPrefix = "cachedrill:"
	// markerSeconds bounds how long a killed run's markers stay in the cache.
	markerSeconds = "600"
	// probe is a marker that is never planted. No step can have its name.
	probe = ".probe"
)

type marker struct {
	shard int
	name  string
}

func (c *Control) markerKey(tag, name string) string {
	return markerPrefix + "{" + tag + "}:" + c.run + ":" + name
}

func setMarker(key string) []string { return []string{"SET", key, "1", "EX", markerSeconds} }

// Plant stores a marker on the shard.
func (c *Control) Plant(index int, name string) error {
	var key string
	_, err := c.onShard(index, func(address, tag string) error {
		key = c.markerKey(tag, name)
		_, err := c.nodes.do(address, setMarker(key)...)
		return err
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	former := c.planted[marker{index, name}]
	c.planted[marker{index, name}] = key
	c.mu.Unlock()
	if former != "" && former != key {
		_, _ = c.onKeys([]string{former}, plainly("DEL")) // one that cannot be deleted expires
	}
	return nil
}

// Planted reports whether the marker is still there. One that left with its slot
// is not missing: it is found where it went, and planted on its shard again.
func (c *Control) Planted(index int, name string) (bool, error) {
	c.mu.Lock()
	key := c.planted[marker{index, name}]
	c.mu.Unlock()
	address, err := c.primaryOf(index)
	if err != nil || key == "" {
		return false, err
	}
	reply, err := c.nodes.do(address, "GET", key)
	if !redirected(err) {
		return err == nil && !reply.IsNil(), err
	}
	found, err := c.onKeys([]string{key}, plainly("GET"))
	if err != nil || found[0].IsNil() {
		return false, err
	}
	return true, c.Plant(index, name)
}

// gatherMarkers brings back the shard's markers whose slots have moved, which a flush would miss.
func (c *Control) gatherMarkers(index int) {
	var names []string
	c.mu.Lock()
	for m := range c.planted {
		if m.shard == index {
			names = append(names, m.name)
		}
	}
	c.mu.Unlock()
	for _, name := range names {
		there, err := c.Planted(index, name)
		if err != nil {
			return // the flush reports it
		}
		if !there {
			c.mu.Lock()
			delete(c.planted, marker{index, name})
			c.mu.Unlock()
		}
	}
}
