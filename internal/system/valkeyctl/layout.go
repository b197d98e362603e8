package valkeyctl

import (
	"strings"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// HashSlots is how many slots a cluster has.
const HashSlots = hashSlots

// Layout tells a client that sends load where the keys are, and how to reach them.
// It asks on connections of its own, so it never queues behind that load.
type Layout struct{ control *Control }

// Primary is a server, and the slots that it serves as pairs of first and last.
type Primary struct {
	Address   string
	Slots     [][2]int
	Clustered bool
}

// asTarget words a remedy for the profile's target block.
var asTarget = strings.NewReplacer("cache.url", "target.url", "cache.tls", "target.tls",
	"add sentinel: {primary: NAME} to cache", "give the primary's own address")

// OpenLayout logs in to the server at the config's URL.
func OpenLayout(config driver.CacheConfig) (*Layout, error) {
	if err := (Driver{}).Check(config); err != nil {
		return nil, err
	}
	control, err := Open(config)
	if err != nil {
		return nil, problem.At("url", "%s", asTarget.Replace(strings.TrimPrefix(err.Error(), "url: ")))
	}
	if control.known() == nil {
		if _, err := control.topology(); err != nil {
			control.disconnect()
			return nil, problem.At("url", "%v; check the address, and that the server is up", err)
		}
	}
	return &Layout{control}, nil
}

// Address is the host and port of the URL.
func (l *Layout) Address() string { return l.control.nodes.server.address() }

// Primaries returns what was last learnt.
func (l *Layout) Primaries() []Primary {
	var primaries []Primary
	for _, s := range l.control.known() {
		primary := Primary{Address: s.primary().address, Clustered: s.clustered}
		for _, r := range s.ranges {
			primary.Slots = append(primary.Slots, [2]int{r.first, r.last})
		}
		primaries = append(primaries, primary)
	}
	return primaries
}

// Refresh asks a few nodes at once, though not the suspect, and believes the first to answer.
func (l *Layout) Refresh(suspect string) error {
	return l.control.refresh(l.control.witnesses(suspect)...)
}

// ClientOption logs in to one node, and neither retries nor follows a redirect.
func (l *Layout) ClientOption(address string) valkey.ClientOption {
	return l.control.observers.options(address)
}

// Explain words an error of the node at address so that it is safe to show, with a remedy if one is known.
func (l *Layout) Explain(address string, err error) error {
	explained := l.control.nodes.explain(address, err).Error()
	explained = strings.Replace(explained, grantKeys, "; grant the user a key pattern that covers target.key", 1)
	return &nodeError{asTarget.Replace(explained), err}
}

// Close disconnects.
func (l *Layout) Close() { l.control.disconnect() }

// SlotOf is the cluster's hash of a key.
func SlotOf(key string) int { return slotOf(key) }

// Redirect reads a MOVED or ASK reply from the node at asked.
func Redirect(err error, asked string) (address string, asking, ok bool) { return redirect(err, asked) }
