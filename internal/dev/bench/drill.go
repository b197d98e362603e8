//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/results"
)

// drilled is what one run of cachedrill came to.
type drilled struct {
	results.Counts
	lasted time.Duration
	lag    results.Distribution
	// prompt counts the requests that were sent within promptly of when they were due.
	prompt int64
	// cores is the CPU used during the load, and megabytes the peak memory of the whole process.
	cores, megabytes float64
}

const promptly = 10 * time.Millisecond

func (d *drilled) rate() float64 { return float64(d.Sent) / d.lasted.Seconds() }

// httpProfile has Zipf keys, and reads value, version and hit from every reply.
func httpProfile(url string, duration time.Duration, pace string) string {
	return fmt.Sprintf(`duration: %s
target:
  url: %s
  reads:
    product: {path: "/products/${id}", value: {json: price}, version: {json: version}, hit: {header: X-Cache, equals: HIT}}
  writes:
    price: {path: "/products/${id}", body: '{"price": ${value}}', restore: false}
keys: {count: 100000, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, %s}
`, duration, url, pace)
}

func (b *bench) drill(profile string) (*drilled, error) {
	file, out := filepath.Join(b.dir, "bench.yaml"), filepath.Join(b.dir, "run")
	if err := os.WriteFile(file, []byte(profile), 0o600); err != nil {
		return nil, err
	}
	defer os.RemoveAll(out)
	command := b.client(b.binary, "run", file, "--out", out)
	// A run that fell behind is inconclusive, and is measured all the same.
	const inconclusive = 3
	if _, err := output(command); err != nil && command.ProcessState.ExitCode() != inconclusive {
		return nil, err
	}
	recording, err := saved.ReadRecording(out)
	if err != nil {
		return nil, err
	}
	d := &drilled{lasted: recording.Plan.Duration, megabytes: peakMegabytes(command.ProcessState)}
	for _, cell := range recording.Cells {
		d.Add(cell.Counts)
		d.lag.Add(cell.Lag)
		d.prompt += cell.Sent - cell.Lag.Over(promptly)
	}
	for _, usage := range recording.Usage {
		d.cores = usage.CPU.Seconds() / usage.At.Seconds()
	}
	return d, nil
}

// drillHits is drill for a run in which every reply must be a hit with a value.
func (b *bench) drillHits(profile string) (*drilled, error) {
	d, err := b.drill(profile)
	if err == nil && (d.Hits != d.Sent || d.NoValue > 0 || d.Timeouts+d.Failed+d.Unexpected > 0 || d.Sent == 0) {
		err = fmt.Errorf("not every reply was a hit with a value: %+v", d.Counts)
	}
	return d, err
}

func peakMegabytes(ended *os.ProcessState) float64 {
	return float64(ended.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}
