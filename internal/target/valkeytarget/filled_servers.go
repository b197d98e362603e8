package valkeytarget

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// serverInfo is what INFO says of a primary. It is empty if the user may not ask.
type serverInfo map[string]string

func (s *sweep) info() serverInfo {
	text, _ := s.do(s.client.B().Info().Build())[0].ToString()
	fields := serverInfo{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields
}

// ids are the server's own, and those of its data, which a promoted replica has too. An unused one is all zeros.
func (i serverInfo) ids() []string {
	return slices.DeleteFunc([]string{i["run_id"], i["master_replid"], i["master_replid2"]}, func(id string) bool { return strings.Trim(id, "0") == "" })
}

// mayHaveHad reports whether the server is one that was filled, or has taken its place.
func (i serverInfo) mayHaveHad(filler control.Filler) bool {
	// Uptime is in whole seconds.
	uptime, _ := strconv.Atoi(i["uptime_in_seconds"])
	restarted := time.Duration(uptime)*time.Second <= time.Since(filler.Seen)+time.Second
	return filler.Servers == "" || restarted || slices.ContainsFunc(i.ids(), func(id string) bool { return strings.Contains(filler.Servers, id) })
}

// Survey implements target.Filler. A server that does not answer is for the run to find.
func (t *Target) Survey() (ids []string, evicts bool) {
	for _, primary := range t.router.layout.Primaries() {
		s, err := t.newSweep(primary.Address, "")
		if err != nil {
			continue
		}
		info := s.info()
		s.client.Close()
		ids = append(ids, info.ids()...)
		evicts = evicts || strings.Trim(info["maxmemory"], "0") != "" && info["maxmemory_policy"] != "noeviction"
	}
	return ids, evicts
}
