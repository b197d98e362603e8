package fault

import (
	"testing"
)

func FuzzAmounts(f *testing.F) {
	for _, seed := range []string{"64mb", "1.5 GiB", "50%", "100KB/s", "1e99MB/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var memory Memory
		if memory.UnmarshalText([]byte(text)) == nil && (memory.bytes <= 0 && memory.share <= 0 || memory.share > 1 || memory.String() == "") {
			t.Errorf("the memory is %#v", memory)
		}
		var bandwidth Bandwidth
		if bandwidth.UnmarshalText([]byte(text)) == nil && (bandwidth < 1 || bandwidth > maxBandwidth) {
			t.Errorf("the bandwidth is %s", bandwidth)
		}
	})
}
