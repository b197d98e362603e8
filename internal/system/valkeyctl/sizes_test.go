package valkeyctl

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

func TestSampledKindsHaveLifetimesAndSizesAndNoNames(t *testing.T) {
	t.Parallel()
	address := startServer(t)
	do := direct(t, address, 0)
	for n := range 30 {
		check(t, do("SET", fmt.Sprintf("product:{k%d}", n), strings.Repeat("x", 4000), "EX", "3600").Error())
		if n < 20 {
			check(t, do("SET", fmt.Sprintf(":1:product:k%d:stock", n), "7", "EX", "600").Error())
		}
		if n < 10 {
			check(t, do("SET", fmt.Sprintf("session:Zm9vYmFy%dQ", n), "anna").Error())
		}
	}
	kinds := control.SampleKinds(open(t, "redis://"+address), func(text string) bool { return strings.HasPrefix(text, "k") })
	var got []string
	for _, kind := range kinds {
		got = append(got, fmt.Sprint(kind.Shape, " ", kind.Keyed, kind.Sampled, kind.Lasting, kind.Longest.Round(5*time.Minute), kind.Size >= 4000))
	}
	const want = "[product:{* true 30 0 1h0m0s true :1:product:*:stock true 20 0 10m0s false session:* false 10 10 0s false]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
