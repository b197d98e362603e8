package fault

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var networkKind = kind{
	name:     "network",
	needs:    Resources{Network: true},
	effects:  DegradesNetwork | MayOverload,
	undo:     savedAs[removeToxic]("remove_toxic"),
	validate: validateNetwork,
	prepare: func(s Step, system control.System) (fault, error) {
		n := &network{Network: s.Network, api: system.Toxiproxy}
		var err error
		if !s.delegated() {
			// The name is this run's alone, so that the undo cannot remove another's toxic.
			n.ours = &control.Toxic{Server: s.Toxiproxy, Proxy: s.Proxy, Name: "cachedrill-" + strings.ToLower(rand.Text()[:10])}
			n.expanded, _, err = expandToxic(*n.ours, system.Env)
			if err != nil {
				return nil, problem.Under("toxiproxy", err)
			}
			n.proxy, err = n.api.CheckProxy(n.expanded)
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

// Network holds the keys of a network step.
type Network struct {
	Toxic     string            `yaml:"toxic" for:"network" enum:"latency,timeout,reset,bandwidth" doc:"What happens to replies. Default: latency or bandwidth, whichever key is given."`
	Latency   time.Duration     `yaml:"latency" for:"network" doc:"How long each reply is held back."`
	Jitter    time.Duration     `yaml:"jitter" for:"network" doc:"How far latency varies either way. Default 0."`
	Bandwidth Bandwidth         `yaml:"bandwidth" for:"network" doc:"The most that each connection receives, as in 100KB/s."`
	Toxiproxy string            `yaml:"toxiproxy" for:"network" doc:"The URL of Toxiproxy's API, as in http://localhost:8474."`
	Proxy     string            `yaml:"proxy" for:"network" doc:"The name of the proxy in Toxiproxy."`
	Through   string            `yaml:"through" for:"network" doc:"A redis://, memcached://, postgres://, mysql:// or http:// URL that crosses the proxy. The fault is measured on it."`
	TLS       *tlsconfig.Config `yaml:"tls" for:"network" doc:"Certificates for a rediss:// or https:// URL in through."`
}

const (
	latencyToxic   = "latency"
	timeoutToxic   = "timeout"
	resetToxic     = "reset"
	bandwidthToxic = "bandwidth"

	maxLatency   = time.Minute
	maxBandwidth = 20_000
	// transferTime is how long a reading of bandwidth takes at the limit.
	transferTime = 300 * time.Millisecond
	// silence is how much longer than usual a reply must take to count as lost.
	silence = 500 * time.Millisecond
)

// Bandwidth is in kilobytes (of 1,000 bytes) a second, as Toxiproxy counts it.
type Bandwidth int64

// UnmarshalText reads 100KB/s or 2MB/s.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	written := strings.ReplaceAll(string(text), " ", "")
	number, scale := "", 0.0
	for _, unit := range []struct {
		name  string
		scale float64
	}{{"KB/s", 1}, {"kB/s", 1}, {"MB/s", 1000}} {
		if before, found := strings.CutSuffix(written, unit.name); found {
			number, scale = before, unit.scale
		}
	}
	n, err := strconv.ParseFloat(number, 64)
	n *= scale
	if err != nil || !(n >= 1 && n <= maxBandwidth) {
		return fmt.Errorf("%q is not a bandwidth that can be confirmed; write one from 1KB/s to 20MB/s", text)
	}
	*b = Bandwidth(n)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (b Bandwidth) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%dKB/s", int64(b)), nil }

func (b Bandwidth) String() string { return units.Count(b) + "KB/s" }

func (n Network) toxic() string {
	switch {
	case n.Toxic != "":
		return strings.ToLower(n.Toxic)
	case n.Latency != 0:
		return latencyToxic
	case n.Bandwidth != 0:
		return bandwidthToxic
	default:
		return ""
	}
}

// maxDelay is the most that the toxic adds to a reading.
func (n Network) maxDelay() time.Duration {
	switch n.toxic() {
	case latencyToxic:
		return n.Latency + n.Jitter
	case bandwidthToxic:
		return transferTime
	case timeoutToxic:
		return silence
	default:
		return 0
	}
}

func validateNetwork(s Step, length time.Duration) error {
	var problems problem.List
	if s.Through == "" {
		problems.Addf("through", "the step does not say where to measure the fault; give the URL by which your application "+
			"reaches the server behind the proxy, as in redis://localhost:26379")
	}
	switch {
	case s.delegated() && cmp.Or(s.Toxiproxy, s.Proxy) != "":
		problems.Addf("toxiproxy", "with run or observe, cachedrill does not call Toxiproxy; remove toxiproxy and proxy")
	case s.delegated():
	case s.Toxiproxy == "":
		problems.Addf("toxiproxy", "the step does not say where Toxiproxy is; give its API, as in http://localhost:8474")
	case s.Proxy == "":
		problems.Addf("proxy", "the step does not say which proxy to act on; give its name in Toxiproxy")
	case strings.Contains(s.Toxiproxy, "${"): // checked once it is filled in
	default:
		_, err := toxiproxyHost(s.Toxiproxy)
		problems.Add("toxiproxy", err)
	}
	switch toxic := s.toxic(); {
	case toxic == "":
		problems.Addf("toxic", "the step does not say what happens; give latency, bandwidth, toxic: timeout or toxic: reset")
	case toxic != latencyToxic && s.Latency+s.Jitter != 0, toxic != bandwidthToxic && s.Bandwidth != 0:
		problems.Addf("toxic", "a step has one toxic, and this one has keys of another beside %s; give each its own step", toxic)
	case toxic == bandwidthToxic && s.Bandwidth == 0:
		problems.Addf("bandwidth", "the step does not give the limit; write one such as bandwidth: 100KB/s")
	case toxic == latencyToxic && (s.Latency < minLag || s.Latency > maxLatency):
		problems.Addf("latency", "%s of latency cannot be confirmed; use 10ms to 60s", units.Duration(s.Latency))
	case s.Jitter > s.Latency:
		problems.Addf("jitter", "it is more than the latency that it varies; use %s at most", units.Duration(s.Latency))
	case length <= 3*s.maxDelay():
		problems.Addf("for", "the fault cannot be confirmed in %s; make the step longer than %s", units.Duration(length), units.Duration(3*s.maxDelay()))
	}
	return problems.Err()
}

// Hosts lists the hosts that the step acts on, other than the profile's cache and
// database, and other than those in Through. env looks up ${env:NAME}.
func (s Step) Hosts(env func(name string) (string, error)) ([]string, error) {
	return toxiproxyHosts(s.Toxiproxy, env)
}

// network delays, throttles or drops the replies that cross a proxy, and measures that with requests of its own.
type network struct {
	Network
	// ours is nil if someone else injects the fault.
	ours *control.Toxic
	// expanded is ours with its secrets filled in.
	expanded control.Toxic
	api      control.Toxiproxy
	proxy    control.Proxy
	path     control.Path
	// beneath is the most that steps already in force add to a reading.
	beneath  time.Duration
	baseline time.Duration
	load     loadTally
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
	return control.Scope{Servers: []string{fmt.Sprintf("the proxy %s of Toxiproxy at %s, which leads to %s", n.ours.Proxy, n.ours.Server, n.proxy.Upstream)}}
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

func (n *network) leadTime() time.Duration { return defaultLeadTime + 2*n.beneath }
func (n *network) close()                  { n.path.Close() }

func (n *network) slows() bool { return n.toxic() == latencyToxic || n.toxic() == bandwidthToxic }

// stackOn allows a toxic on top of another wherever both can be told apart.
func (n *network) stackOn(earlier fault) (time.Duration, bool) {
	under, ok := earlier.(*network)
	if !ok || !under.slows() || n.slows() && under.Jitter > 0 || n.Bandwidth > 0 && under.Bandwidth > 0 {
		return 0, false
	}
	n.beneath += under.maxDelay()
	return defaultLeadTime + 4*(under.beneath+under.maxDelay()), true
}

// measure times a reply, which is large only where bandwidth is in question.
func (n *network) measure(limit time.Duration) (time.Duration, error) {
	return n.path.Measure(int(n.Bandwidth)*int(transferTime.Milliseconds()), limit)
}

// probeTimeout leaves a probe time to connect first, which takes several round trips.
func (n *network) probeTimeout() time.Duration { return 3*time.Second + 10*(n.beneath+n.maxDelay()) }

// margin is the least that the toxic should add to most readings.
func (n *network) margin() time.Duration {
	if n.toxic() == latencyToxic {
		return max(n.Latency-n.Jitter, n.Latency/2) * 8 / 10
	}
	return transferTime / 2
}

// noticeable is a time that only the fault should make a request take.
func (n *network) noticeable() time.Duration { return max(n.margin()/4, minLag/2) }

func (n *network) arm() (_ undoAction, err error) {
	n.baseline, err = minReading(func() (time.Duration, error) { return n.measure(n.probeTimeout()) })
	if err != nil {
		return nil, fmt.Errorf("the path does not work before the fault: %w", err)
	}
	if n.Bandwidth > 0 && n.baseline-n.beneath > transferTime/2 {
		return nil, fmt.Errorf("the path carries only %s without the fault; ask for under half of that, or name a larger page", n.rate(n.baseline))
	}
	if n.ours == nil {
		return nil, nil
	}
	return removeToxic{*n.ours}, nil
}

func (n *network) rate(took time.Duration) Bandwidth {
	return Bandwidth(float64(n.Bandwidth) * float64(transferTime) / float64(max(took, time.Microsecond)))
}

func (n *network) inject() error {
	kind, attributes := n.toxicSettings()
	return n.api.Add(n.expanded, kind, attributes)
}

// toxicSettings are in Toxiproxy's terms.
func (n *network) toxicSettings() (kind string, attributes map[string]int64) {
	switch toxic := n.toxic(); toxic {
	case latencyToxic:
		return toxic, map[string]int64{"latency": n.Latency.Milliseconds(), "jitter": n.Jitter.Milliseconds()}
	case bandwidthToxic:
		return toxic, map[string]int64{"rate": int64(n.Bandwidth)}
	case timeoutToxic:
		return toxic, map[string]int64{"timeout": 0}
	default:
		return "reset_peer", map[string]int64{"timeout": 0}
	}
}

// confirm takes two readings, since one could be a stall or a stale connection.
func (n *network) confirm() (string, error) {
	if n.slows() {
		return n.confirmSlow()
	}
	want, limit := control.ErrCut, n.probeTimeout()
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
	lowest := n.probeTimeout()
	for range 2 {
		took, err := n.measure(n.probeTimeout())
		if err != nil {
			return "", fmt.Errorf("the path fails altogether: %w", err)
		}
		lowest = min(lowest, took)
		if lowest < floor {
			return n.describe(lowest), fmt.Errorf("the path shows %s; check that through crosses the proxy", n.describe(lowest))
		}
	}
	if lowest > n.baseline+2*n.maxDelay()+time.Second {
		return n.describe(lowest), fmt.Errorf("the path shows %s, far worse than was asked", n.describe(lowest))
	}
	return n.describe(lowest), nil
}

func (n *network) describe(took time.Duration) string {
	if n.Bandwidth > 0 {
		return n.rate(max(took-n.beneath, took/2)).String()
	}
	return units.Duration(max(0, took-n.baseline)) + " of latency"
}

func (n *network) recovered() error { return n.worksAsBefore(n.baseline) }

func (n *network) worksAsBefore(baseline time.Duration) error {
	near, readings := n.baseline+n.beneath+silence, 1
	if n.slows() {
		near = baseline + n.margin()/2
	}
	if n.Jitter > 0 {
		// Jitter lets the odd reply through quickly.
		readings = 5
	}
	for range readings {
		switch took, err := n.measure(n.probeTimeout()); {
		case err != nil:
			return fmt.Errorf("the path still fails: %w", err)
		case took > near:
			return fmt.Errorf("a reply still takes %s, against %s before", units.Duration(took), units.Duration(n.baseline))
		}
	}
	return nil
}

// removeToxic undoes a network fault.
type removeToxic struct {
	Toxic control.Toxic `json:"remove_toxic"`
}

func (removeToxic) needs() Resources { return Resources{} }

func (u removeToxic) apply(system control.System) error {
	toxic, _, err := expandToxic(u.Toxic, system.Env)
	if err != nil {
		return err
	}
	return system.Toxiproxy.Remove(toxic)
}

func (u removeToxic) byHand() string {
	line := command.Line{"curl", "-X", "DELETE", u.Toxic.URL()}.String()
	if strings.Contains(u.Toxic.Server, "${env:") {
		return "with each ${env:NAME} filled in, run: " + line
	}
	return "run: " + line
}

func (u removeToxic) hosts(env func(name string) (string, error)) ([]string, error) {
	return toxiproxyHosts(u.Toxic.Server, env)
}

// toxiproxyHosts has the host of a server whose address may hold ${env:NAME}, unless the address is empty.
func toxiproxyHosts(server string, env func(string) (string, error)) ([]string, error) {
	if server == "" {
		return nil, nil
	}
	_, host, err := expandToxic(control.Toxic{Server: server}, env)
	if err != nil {
		return nil, err
	}
	return []string{host}, nil
}

// expandToxic fills ${env:NAME} into the address of the toxic's server. The result may hold a secret, and must not be saved.
func expandToxic(toxic control.Toxic, env func(string) (string, error)) (_ control.Toxic, host string, err error) {
	if env == nil {
		env = func(name string) (string, error) {
			return "", fmt.Errorf("there is no environment to take %s from", name)
		}
	}
	toxic.Server, err = template.Expand(toxic.Server, env)
	if err == nil {
		host, err = toxiproxyHost(toxic.Server)
	}
	return toxic, host, err
}

// toxiproxyHost refuses an address that could not be saved in an undo and checked against --allow.
func toxiproxyHost(server string) (string, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(server, "?#") {
		return "", errors.New("this is not the address of Toxiproxy's API; write it without a password or query, as in http://localhost:8474")
	}
	return u.Hostname(), nil
}
