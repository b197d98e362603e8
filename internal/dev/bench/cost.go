//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	saleRate = "rate: 32000/s"
	shortRun = 20 * time.Second
)

func (b *bench) sendLag() error {
	fmt.Println("Send lag at 32,000/s")
	var medians, tails, cores []float64
	for range b.rounds {
		d, err := b.drillHits(httpProfile(b.url, b.each, saleRate))
		if err != nil {
			return err
		}
		medians, tails = append(medians, milliseconds(d.lag.Percentile(50))), append(tails, milliseconds(d.lag.Percentile(99)))
		cores = append(cores, 100*d.cores)
	}
	fmt.Printf("  median %s ms, p99 %s ms, on %s%% of a core\n", spread("%.2f", medians), spread("%.2f", tails), spread("%.0f", cores))
	return nil
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

func (b *bench) idle() error {
	d, err := b.drillHits(httpProfile(b.url, shortRun, "rate: 100/s"))
	if err == nil {
		fmt.Printf("CPU at 100/s for %s\n  %.1f%% of a core\n", shortRun, 100*d.cores)
	}
	return err
}

func (b *bench) memory() error {
	fmt.Println("Peak memory at 32,000/s with 50 writes/s to the top 1,000 keys, judging and reports included")
	var peaks []float64
	for _, duration := range []time.Duration{shortRun, 10 * shortRun} {
		d, err := b.drill(httpProfile(b.url, duration, saleRate) + "  - {name: prices, type: write, top: 1000, rate: 50/s}\n")
		if err != nil {
			return err
		}
		fmt.Printf("  %.0f MB for %s; %d of %d requests sent\n", d.megabytes, duration, d.Sent, d.Due)
		peaks = append(peaks, d.megabytes)
	}
	fmt.Printf("  ratio %.2f\n", peaks[1]/peaks[0])
	return nil
}

// frozen sends to a server that takes every connection and request, and answers only preflight's.
func (b *bench) frozen() error {
	fmt.Println("Target frozen, 2,500/s for 20s with a timeout of 5s, so 10,000 in flight")
	listener, err := new(net.ListenConfig).Listen(b.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go func() {
		const reply = "HTTP/1.1 200 OK\r\nX-Cache: HIT\r\nContent-Length: 23\r\n\r\n" + `{"price":1,"version":1}`
		for first := true; ; first = false {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func(answer bool) {
				defer conn.Close()
				if _, err := conn.Read(make([]byte, 512)); err == nil && answer {
					_, _ = io.Copy(conn, strings.NewReader(reply))
				}
				_, _ = io.Copy(io.Discard, conn)
			}(first)
		}
	}()
	d, err := b.drill(httpProfile("http://"+listener.Addr().String(), shortRun, "rate: 2500/s"))
	if err == nil {
		fmt.Printf("  %.0f MB; of %d due, %d timed out, %d dropped, %d lost; send lag p99 %.2f ms, max %.0f ms\n", d.megabytes,
			d.Due, d.Timeouts, d.Dropped, d.Lost, milliseconds(d.lag.Percentile(99)), milliseconds(d.lag.Max()))
	}
	return err
}
