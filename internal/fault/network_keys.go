package fault

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Network holds the keys of a network step.
type Network struct {
	Toxic     string            `yaml:"toxic" for:"network" enum:"latency,timeout,reset,bandwidth" doc:"What happens to replies. Default: latency or bandwidth, whichever key is given."`
	Latency   time.Duration     `yaml:"latency" for:"network" doc:"How long each reply is held back."`
	Jitter    time.Duration     `yaml:"jitter" for:"network" doc:"How far latency varies either way. Default 0."`
	Bandwidth Bandwidth         `yaml:"bandwidth" for:"network" doc:"The most that each connection receives, as in 100KB/s."`
	Toxiproxy string            `yaml:"toxiproxy" for:"network" doc:"The URL of Toxiproxy's API, as in http://localhost:8474."`
	Proxy     string            `yaml:"proxy" for:"network" doc:"The name of the proxy in Toxiproxy."`
	Through   string            `yaml:"through" for:"network" doc:"A redis://, postgres:// or http:// URL that crosses the proxy. The fault is measured on it."`
	TLS       *tlsconfig.Config `yaml:"tls" for:"network" doc:"Certificates for a rediss:// or https:// URL in through."`
}

const (
	latencyToxic   = "latency"
	timeoutToxic   = "timeout"
	resetToxic     = "reset"
	bandwidthToxic = "bandwidth"

	longestLatency  = time.Minute
	widestBandwidth = 20_000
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
	if err != nil || !(n >= 1 && n <= widestBandwidth) {
		return fmt.Errorf("%q is not a bandwidth that can be confirmed; write one from 1KB/s to 20MB/s", text)
	}
	*b = Bandwidth(n)
	return nil
}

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

// longest is the most that the toxic adds to a reading.
func (n Network) longest() time.Duration {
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
		_, err := control.ToxiproxyHost(s.Toxiproxy)
		problems.Add("toxiproxy", err)
	}
	switch toxic := s.toxic(); {
	case toxic == "":
		problems.Addf("toxic", "the step does not say what happens; give latency, bandwidth, toxic: timeout or toxic: reset")
	case toxic != latencyToxic && s.Latency+s.Jitter != 0, toxic != bandwidthToxic && s.Bandwidth != 0:
		problems.Addf("toxic", "a step has one toxic, and this one has keys of another beside %s; give each its own step", toxic)
	case toxic == bandwidthToxic && s.Bandwidth == 0:
		problems.Addf("bandwidth", "the step does not give the limit; write one such as bandwidth: 100KB/s")
	case toxic == latencyToxic && (s.Latency < shortestLag || s.Latency > longestLatency):
		problems.Addf("latency", "%s of latency cannot be confirmed; use 10ms to 60s", units.Duration(s.Latency))
	case s.Jitter > s.Latency:
		problems.Addf("jitter", "it is more than the latency that it varies; use %s at most", units.Duration(s.Latency))
	case length <= 3*s.longest():
		problems.Addf("for", "the fault cannot be confirmed in %s; make the step longer than %s", units.Duration(length), units.Duration(3*s.longest()))
	}
	return problems.Err()
}
