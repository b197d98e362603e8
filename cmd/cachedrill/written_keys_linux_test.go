package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	writtenKeysLoad = `
duration: %[1]ds
keys: {count: 200000, format: "k${n}"}
workloads:
  - {name: browse, type: zipf, read: product, rate: 100/s}
  - {name: change, type: write, sample: %[2]d, at: 1s, for: %[3]ds}
assertions: [{metric: stale_window, max: 1s}]
`
	writtenKeysShop   = "shop: {warm: none, database: {query_time: 1ms}}\n"
	writtenKeysTarget = `
target:
  url: %s
  reads:
    product: {path: "/p/${id}", value: %[2]s}
    stored: {path: "/db/${id}", value: %[2]s}
  writes:
    price: {method: PUT, path: "/db/${id}", body: "${value}", seen_by: [product], restore_from: stored}
`
)

// BenchmarkWrittenKeys runs the command with few and with many written keys, from preflight to the reports.
// It gives what each further key adds to the peak memory, and the CPU time for a key at both sizes, which should be alike.
func BenchmarkWrittenKeys(b *testing.B) {
	page := "<html><span class=price>%s</span>" + strings.Repeat("<div class=review><p>A kettle that boils water.</p></div>\n", 1000)
	for _, c := range []struct {
		name, reply, value   string
		few, many, perSecond int
	}{
		{"simulated", "", "", 10_000, 100_000, 1500},
		{"json", `{"price": %s, "title": "Kettle", "stock": 12, "description": "It boils water, and then turns itself off."}`, "{json: price}", 10_000, 100_000, 1000},
		{"page", page, `{regex: 'class=price>(\d+)'}`, 1000, 5000, 100},
	} {
		b.Run(c.name, func(b *testing.B) {
			command, system := "simulate", writtenKeysShop
			if c.reply != "" {
				command, system = "run", fmt.Sprintf(writtenKeysTarget, startPriceStore(b, c.reply), c.value)
			}
			measure := func(keys int) (peakKB float64, cpuForAKey time.Duration) {
				seconds := keys / c.perSecond
				usage := runToVerdict(b, command, system+fmt.Sprintf(writtenKeysLoad, seconds+3, keys, seconds))
				return float64(usage.Maxrss) * 1.024, time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) / time.Duration(keys)
			}
			for b.Loop() {
				fewKB, fewCPU := measure(c.few)
				manyKB, manyCPU := measure(c.many)
				b.ReportMetric((manyKB-fewKB)/float64(c.many-c.few), "kB/key")
				b.ReportMetric(manyKB/1000, "peak-MB")
				b.ReportMetric(float64(fewCPU.Microseconds()), "few-µs/key")
				b.ReportMetric(float64(manyCPU.Microseconds()), "many-µs/key")
			}
		})
	}
}

// startPriceStore serves a price for any key, within the given reply. It has no cache.
func startPriceStore(b *testing.B, reply string) (url string) {
	var prices sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := path.Base(r.URL.Path)
		if r.Method == http.MethodPut {
			price, _ := io.ReadAll(r.Body) // a write that is cut short fails the run
			prices.Store(id, string(price))
			return
		}
		price, _ := prices.LoadOrStore(id, "4900")
		fmt.Fprintf(w, reply, price)
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// runToVerdict allows for an inconclusive verdict, which a busy machine can cause, and which is no less work.
func runToVerdict(b *testing.B, command, profile string) *syscall.Rusage {
	const inconclusive = 3
	dir := b.TempDir()
	file := filepath.Join(dir, "keys.yaml")
	if err := os.WriteFile(file, []byte(profile), 0o600); err != nil {
		b.Fatal(err)
	}
	process := exec.CommandContext(b.Context(), "cachedrill", command, file, "--out", filepath.Join(dir, "run"))
	output, err := process.CombinedOutput()
	if err != nil && process.ProcessState.ExitCode() != inconclusive {
		b.Fatalf("%v: %s", err, output)
	}
	return process.ProcessState.SysUsage().(*syscall.Rusage)
}
