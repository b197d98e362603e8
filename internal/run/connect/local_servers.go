package connect

import (
	"cmp"
	"net/url"

	"github.com/cachedrill/cachedrill/internal/system/netprobe"
	"github.com/cachedrill/cachedrill/results"
)

// withLocalServers adds to a system's readings the processor time of an HTTP target that is on this machine.
func withLocalServers(read func() results.Readings, target string) func() results.Readings {
	address, err := url.Parse(target)
	if read == nil || err != nil || !IsLoopback(address.Host) {
		return read
	}
	usualPort, isHTTP := map[string]string{"http": "80", "https": "443"}[address.Scheme]
	if !isHTTP {
		return read
	}
	servers := netprobe.FindLocalServers(cmp.Or(address.Port(), usualPort))
	if servers == nil {
		return read
	}
	return func() results.Readings {
		use := servers.Read() // first, since a cache or a database may be slow to answer
		readings := read()
		readings.Servers = use
		return readings
	}
}
