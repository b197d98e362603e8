package fault

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var networkKind = kind{
	name:     "network",
	needs:    control.Needs{Network: true},
	effects:  DegradesNetwork | MayOverload,
	validate: validateNetwork,
	prepare: func(s Step, system control.System) (fault, error) {
		n := &network{Network: s.Network}
		var err error
		if !s.delegated() {
			// The name is this run's alone, so that the undo cannot remove another's toxic.
			n.ours = &control.Toxic{Server: s.Toxiproxy, Proxy: s.Proxy, Name: "cachedrill-" + strings.ToLower(rand.Text()[:10])}
			n.api, _, err = n.ours.Expanded(system.Env)
			if err != nil {
				return nil, problem.Under("toxiproxy", err)
			}
			n.upstream, err = n.api.CheckProxy()
			if err != nil {
				return nil, problem.Under("proxy", err)
			}
		}
		n.path, err = system.Network.Open(s.Through, s.TLS)
		if err != nil {
			return nil, err
		}
		if _, err := n.arm(); err != nil {
			return nil, problem.Under("through", err)
		}
		return n, nil
	},
}

// network spoils the replies that cross a proxy, and measures that with requests of its own.
type network struct {
	Network
	// ours is nil if someone else injects the fault.
	ours *control.Toxic
	// api is ours with its secrets filled in.
	api *control.Toxic
	// upstream is the server behind the proxy.
	upstream string
	path     control.Path
	// beneath is the most that steps already in force add to a reading.
	beneath  time.Duration
	baseline time.Duration
}

func (n *network) parts() []string {
	if n.ours == nil {
		return []string{"the network"}
	}
	return []string{"the proxy " + n.ours.ProxyURL()}
}

func (n *network) scope() control.Scope {
	if n.ours == nil {
		return control.Scope{}
	}
	return control.Scope{Servers: []string{fmt.Sprintf("the proxy %s of Toxiproxy at %s, which leads to %s", n.ours.Proxy, n.ours.Server, n.upstream)}}
}

func (n *network) asked() string {
	switch n.toxic() {
	case latencyToxic:
		if n.Jitter > 0 {
			return fmt.Sprintf("%s ± %s of latency", units.Duration(n.Latency), units.Duration(n.Jitter))
		}
		return units.Duration(n.Latency) + " of latency"
	case bandwidthToxic:
		return n.Bandwidth.String()
	case timeoutToxic:
		return "no replies"
	default:
		return "connections cut"
	}
}

func (n *network) lead() time.Duration { return usualLead + 2*n.beneath }
func (n *network) close()              { n.path.Close() }

func (n *network) slows() bool { return n.toxic() == latencyToxic || n.toxic() == bandwidthToxic }

// stackOn allows a toxic on top of another wherever both can be told apart.
func (n *network) stackOn(earlier fault) (time.Duration, bool) {
	under, ok := earlier.(*network)
	if !ok || !under.slows() || n.slows() && under.Jitter > 0 || n.Bandwidth > 0 && under.Bandwidth > 0 {
		return 0, false
	}
	n.beneath += under.longest()
	return usualLead + 4*(under.beneath+under.longest()), true
}

// measure times a reply, which is large only where bandwidth is in question.
func (n *network) measure(limit time.Duration) (time.Duration, error) {
	return n.path.Measure(int(n.Bandwidth)*int(transferTime.Milliseconds()), limit)
}

// patience leaves a reading room to connect first, which takes several round trips.
func (n *network) patience() time.Duration { return 3*time.Second + 10*(n.beneath+n.longest()) }

// margin is the least that the toxic should add to most readings.
func (n *network) margin() time.Duration {
	if n.toxic() == latencyToxic {
		return max(n.Latency-n.Jitter, n.Latency/2) * 8 / 10
	}
	return transferTime / 2
}

func (n *network) arm() (_ control.Undo, err error) {
	n.baseline, err = leastOf(func() (time.Duration, error) { return n.measure(n.patience()) })
	if err != nil {
		return control.Undo{}, fmt.Errorf("the path does not work before the fault: %w", err)
	}
	if n.Bandwidth > 0 && n.baseline-n.beneath > transferTime/2 {
		return control.Undo{}, fmt.Errorf("the path carries only %s without the fault; ask for under half of that, or name a larger page", n.rate(n.baseline))
	}
	return control.Undo{RemoveToxic: n.ours}, nil
}

func (n *network) rate(took time.Duration) Bandwidth {
	return Bandwidth(float64(n.Bandwidth) * float64(transferTime) / float64(max(took, time.Microsecond)))
}

func (n *network) inject() error {
	switch toxic := n.toxic(); toxic {
	case latencyToxic:
		return n.api.Add(toxic, map[string]int64{"latency": n.Latency.Milliseconds(), "jitter": n.Jitter.Milliseconds()})
	case bandwidthToxic:
		return n.api.Add(toxic, map[string]int64{"rate": int64(n.Bandwidth)})
	case timeoutToxic:
		return n.api.Add(toxic, map[string]int64{"timeout": 0})
	default:
		return n.api.Add("reset_peer", map[string]int64{"timeout": 0})
	}
}

// confirm takes two readings, since one could be a stall or a stale connection.
func (n *network) confirm() (string, error) {
	if n.slows() {
		return n.confirmSlow()
	}
	want, limit := control.ErrCut, n.patience()
	if n.toxic() == timeoutToxic {
		want, limit = control.ErrSilent, n.baseline+n.beneath+silence
	}
	for range 2 {
		switch took, err := n.measure(limit); {
		case err == nil:
			return "replies in " + units.Duration(took), errors.New("replies still come through")
		case !errors.Is(err, want):
			return "", fmt.Errorf("the path fails in another way: %w", err)
		}
	}
	if n.toxic() == timeoutToxic {
		return "no reply in " + units.Duration(2*limit), nil
	}
	return n.asked(), nil
}

func (n *network) confirmSlow() (string, error) {
	floor := n.baseline + n.margin()
	if n.Bandwidth > 0 {
		floor = max(floor, transferTime*8/10)
	}
	least := n.patience()
	for range 2 {
		took, err := n.measure(n.patience())
		if err != nil {
			return "", fmt.Errorf("the path fails altogether: %w", err)
		}
		least = min(least, took)
		if least < floor {
			return n.describe(least), fmt.Errorf("the path shows %s; check that through crosses the proxy", n.describe(least))
		}
	}
	if least > n.baseline+2*n.longest()+time.Second {
		return n.describe(least), fmt.Errorf("the path shows %s, far worse than was asked", n.describe(least))
	}
	return n.describe(least), nil
}

func (n *network) describe(took time.Duration) string {
	if n.Bandwidth > 0 {
		return n.rate(max(took-n.beneath, took/2)).String()
	}
	return units.Duration(max(0, took-n.baseline)) + " of latency"
}

func (n *network) recovered() error {
	near, readings := n.baseline+n.beneath+silence, 1
	if n.slows() {
		near = n.baseline + n.margin()/2
	}
	if n.Jitter > 0 {
		// Jitter lets the odd reply through quickly.
		readings = 5
	}
	for range readings {
		switch took, err := n.measure(n.patience()); {
		case err != nil:
			return fmt.Errorf("the path still fails: %w", err)
		case took > near:
			return fmt.Errorf("a reply still takes %s, against %s before", units.Duration(took), units.Duration(n.baseline))
		}
	}
	return nil
}
