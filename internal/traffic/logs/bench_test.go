//go:build linux

package logs

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
)

// BenchmarkCombined reads ten million lines, up to 30 seconds out of order, from a pipe.
// Its times include writing them. Run one rate in a process, since the peak memory is the process's.
func BenchmarkCombined(b *testing.B) {
	const lines = 10_000_000
	for _, rate := range []int{5000, 50_000} {
		b.Run(fmt.Sprintf("%d-a-second", rate), func(b *testing.B) {
			for b.Loop() {
				out, in, err := os.Pipe()
				must(0, err)
				go generate(in, lines, rate)
				r := must(Open(Config{Log: []string{fmt.Sprint("/dev/fd/", out.Fd())}, Pattern: "/products/${id}"}, 1))
				reads := 0
				for e := (Entry{}); r.Next(&e); {
					reads++
				}
				must(0, out.Close())
				if reads != lines || r.Err() != nil {
					b.Fatal(reads, r.Err())
				}
				b.ReportMetric(float64(r.Stats().Late), "late")
			}
			var usage syscall.Rusage
			must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			b.ReportMetric(float64(b.N)*lines/b.Elapsed().Seconds(), "lines/s")
			b.ReportMetric(float64(usage.Utime.Nano())/1e9, "user-s")
			b.ReportMetric(float64(usage.Maxrss)*1024/1e6, "peak-MB")
		})
	}
}

func generate(file *os.File, lines, rate int) {
	defer file.Close()
	const disorder = 30
	starts := make([]string, lines/rate+disorder)
	for sec := range starts {
		starts[sec] = "192.0.2.100 - - [" + clockAt(sec) + `] "GET /products/`
	}
	w := bufio.NewWriterSize(file, 64<<10)
	var line []byte
	for i := range lines {
		line = strconv.AppendInt(append(line[:0], starts[i/rate+i*7%disorder]...), int64(i%1_000_000), 10)
		line = append(line, ` HTTP/1.1" 200 5120 "https://shop.example/search" "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"`+"\n"...)
		must(w.Write(line))
	}
	must(0, w.Flush())
}
