package fault

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// inForce asks Toxiproxy about a toxic of our own, which costs the path nothing. Any other is measured.
func (n *network) inForce(time.Duration) error {
	if n.ours == nil {
		// The baseline may include a fault beneath this one, which has been undone since.
		if n.worksAsBefore(max(0, n.baseline-n.beneath)) == nil {
			return gone("replies come through as before")
		}
		return nil
	}
	_, attributes := n.toxicSettings()
	change, err := n.api.Changed(n.expanded, attributes)
	if change != "" {
		return gone("%s", change)
	}
	return err
}

// restBetweenProbes keeps readings of bandwidth to a tenth of a link that they may share with the application.
func (n *network) restBetweenProbes() time.Duration {
	if n.ours == nil && n.Bandwidth > 0 {
		return 10 * transferTime
	}
	return 0
}

// use takes the best witness that there is. Toxiproxy is none: it counts a connection's bytes only when that closes,
// and only with -proxy-metrics, so an application's pool would go unseen.
func (n *network) use(inForce bool) (string, error) { //nolint:unparam // usedFault asks for a note
	const remedy = "point the application at the address in through"
	// Toxiproxy on this machine shows its sockets. They miss only brief connections, and the load's own.
	if seen := n.path.AtProxy(n.proxy.Listen); seen != control.Unknown {
		if seen == control.Others || n.load.shows(failed, 0.5) {
			return "", nil
		}
		return "", unused("nothing but cachedrill connected to the proxy, so the fault did not reach the application; %s", remedy)
	}
	if n.load.shows(missed, 0) {
		return "", nil
	}
	seen := control.Unknown
	if !inForce {
		var err error
		seen, err = n.path.AtServer(n.ours != nil, n.probeTimeout())
		if err != nil {
			return "", fmt.Errorf("cannot list the server's clients: %w", err)
		}
	}
	switch seen {
	case control.Others:
		return "", nil
	case control.OnlyUs:
		return "", unused("the server had no other client on that path, and the load showed no effect; %s", remedy)
	default:
		return "", unused("the load showed no effect, and nothing else showed the application on that path; %s, "+
			"or have the workload send requests that cross it", remedy)
	}
}
