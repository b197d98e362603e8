package writes

import (
	"github.com/cachedrill/cachedrill/results"
)

// History lets the runs of one command share what the first of them learnt. The zero value is ready.
type History struct {
	keys map[string]*Key
	// canaries has each write route that has had its canary write, by name.
	canaries map[string]*route
}

// Remember shares history with the command's other runs, so that a value which an earlier one wrote, and
// a lagging copy still shows, is not taken for the original. It comes before ReadOriginals.
func (ks *Keys) Remember(history *History) {
	if history != nil {
		ks.history = history
	}
}

// inherit takes over the values that earlier runs wrote to the key, and returns it as the last of them had it.
func (h *History) inherit(k *Key) *Key {
	earlier := h.keys[k.ID]
	if earlier != nil {
		earlier.retireWrites()
		k.earlierValues = earlier.earlierValues
	}
	return earlier
}

func (h *History) record(ks *Keys) {
	if h.keys == nil {
		h.keys, h.canaries = map[string]*Key{}, map[string]*route{}
	}
	for _, k := range ks.All {
		h.keys[k.ID] = k
	}
}

// retireWrites forgets the key's writes, which have been restored, and keeps only their values.
func (k *Key) retireWrites() {
	for _, w := range k.writes {
		k.earlierValues = withValue(k.earlierValues, w.value)
	}
	k.writes, k.drawn, k.blockedBy = nil, nil, notBlocked
}

func withValue(values map[results.Value]bool, v results.Value) map[results.Value]bool {
	if values == nil {
		values = map[results.Value]bool{}
	}
	if !v.Absent {
		values[v] = true
	}
	return values
}
