package fit

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

// request is a line of a made-up log.
type request struct {
	at     float64
	path   string
	status int
}

// zipfReads draws from a table of cumulative weights, so it shares no code with the workloads or the estimator.
func zipfReads(seed uint64, exponent float64, keys, reads int, seconds float64) []request {
	cumulative, total := make([]float64, keys), 0.0
	for i := range cumulative {
		total += math.Pow(float64(i+1), -exponent)
		cumulative[i] = total
	}
	random := rand.New(rand.NewPCG(seed, 7))
	return spread(reads, 0, seconds, 200, func(int) string {
		rank, _ := slices.BinarySearch(cumulative, random.Float64()*total)
		return product(rank)
	})
}

func product(i int) string { return fmt.Sprint("/products/", i+1) }

func spread(reads int, from, to float64, status int, path func(i int) string) []request {
	requests := make([]request, reads)
	for i := range requests {
		requests[i] = request{from + (to-from)*float64(i)/float64(reads), path(i), status}
	}
	return requests
}

func writeLog(t *testing.T, parts ...[]request) logs.Config {
	t.Helper()
	requests := slices.Concat(parts...)
	if len(parts) > 1 {
		slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	}
	var text bytes.Buffer
	second, stamp := -1, ""
	for _, r := range requests {
		if int(r.at) != second {
			second = int(r.at)
			stamp = time.Unix(1_700_000_000+int64(second), 0).UTC().Format("02/Jan/2006:15:04:05 -0700")
		}
		fmt.Fprintf(&text, "203.0.113.9 - alice [%s] \"GET %s HTTP/1.1\" %d 5 \"https://shop.example/\" \"agent\"\n", stamp, r.path, r.status)
	}
	return logOf(t, text.Bytes())
}

func logOf(t *testing.T, text []byte) logs.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return logs.Config{Log: []string{path}, Reorder: time.Second}
}

func described(t *testing.T, config logs.Config, tracked int) *Traffic {
	t.Helper()
	traffic, err := describe(config, tracked)
	if err != nil {
		t.Fatal(err)
	}
	return traffic
}

func near[N int64 | float64](t *testing.T, what string, got N, want, margin float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= margin) {
		t.Errorf("%s is %v, want %v within %v", what, got, want, margin)
	}
}
