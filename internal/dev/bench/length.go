//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// longProfile has many workloads and keys, and a bound that breaks, so that causes are looked for too.
func longProfile(duration time.Duration) string {
	var text strings.Builder
	fmt.Fprintf(&text, `duration: %s
shop: {}
keys: {count: 10000, format: "k${n}"}
assertions:
  - {metric: error_ratio, max: 1%%}
  - {metric: latency, percentile: 99, max: 1s, every: 1s}
  - {metric: db_qps, max: 1000/s, every: 1s}
  - {metric: hit_ratio, min: 99.9%%, every: 10s}
workloads:
`, duration)
	for i := range 20 {
		fmt.Fprintf(&text, "  - {name: z%d, type: zipf, rate: 5/s}\n", i)
	}
	return text.String()
}

// length compares the memory of a simulated run with that of one ten times as long. The measure "memory" does so for real runs.
func (b *bench) length() error {
	fmt.Println("Peak memory for 24 minutes and for 4 hours, with 20 workloads")
	peaks := map[string][]float64{}
	for _, duration := range []time.Duration{24 * time.Minute, 4 * time.Hour} {
		file, out := filepath.Join(b.dir, "long.yaml"), filepath.Join(b.dir, duration.String())
		if err := os.WriteFile(file, []byte(longProfile(duration)), 0o600); err != nil {
			return err
		}
		for _, args := range [][]string{
			{"simulate", file, "--out", out},
			{"report", out, "--csv", out + ".csv"},
			{"compare", out, out, "--html", out + ".html"},
		} {
			const broken = 1
			command := b.client(append([]string{b.binary}, args...)...)
			if _, err := output(command); err != nil && command.ProcessState.ExitCode() != broken {
				return err
			}
			peaks[args[0]] = append(peaks[args[0]], peakMegabytes(command.ProcessState))
		}
	}
	for _, name := range []string{"simulate", "report", "compare"} {
		short, long := peaks[name][0], peaks[name][1]
		fmt.Printf("  %s: %.0f MB and %.0f MB, ratio %.2f\n", name, short, long, long/short)
	}
	return nil
}
