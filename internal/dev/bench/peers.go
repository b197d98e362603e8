//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// peer is another HTTP generator. Each asks for one URL as fast as it can, and checks no reply.
type peer struct {
	name string
	// script is given the URL, the connections, the duration and this program, and rate finds the result in what it prints.
	script string
	rate   *regexp.Regexp
}

const k6Script = `import http from 'k6/http';
export default function () { http.get(__ENV.URL); }
`

var (
	wrk = peer{"wrk", `wrk -t1 -c"$2" -d"$3" "$1"`, regexp.MustCompile(`Requests/sec: +([\d.]+)`)}
	// h2load has all its requests on one connection, as cachedrill does.
	h2load   = peer{"h2load", `h2load -c1 -m"$2" -D"$3" "$1"`, regexp.MustCompile(`finished in \S+ ([\d.]+) req/s`)}
	bareLoop = peer{"a loop that only inflates", `"$4" -inflate -each "$3"`, regexp.MustCompile(`(\d+) pages/s`)}

	// peerErrors finds what wrk and h2load print if a request failed.
	peerErrors = regexp.MustCompile(`Non-2xx|Socket errors|\b[1-9]\d* (failed|errored)`)

	peers = []peer{
		{"bombardier", `bombardier -c "$2" -d "$3" -p r "$1"`, regexp.MustCompile(`Reqs/sec +([\d.]+)`)},
		// Its results go to a file, so that reporting takes nothing from the load.
		{"vegeta", `echo "GET $1" | vegeta attack -rate 0 -workers "$2" -max-workers "$2" -duration "$3" >vegeta.bin && vegeta report -type json vegeta.bin`,
			regexp.MustCompile(`"throughput":([\d.]+)`)},
		{"k6", `k6 run --no-usage-report --address '' --quiet -e URL="$1" --vus "$2" --duration "$3" k6.js`, regexp.MustCompile(`http_reqs\.*: \d+ +([\d.]+)/s`)},
	}
)

func (b *bench) installedPeers() ([]peer, error) {
	return slices.DeleteFunc(slices.Clone(peers), func(p peer) bool {
		_, err := exec.LookPath(p.name)
		if err != nil {
			fmt.Println(p.name, "is not installed")
		}
		return err != nil
	}), os.WriteFile(filepath.Join(b.dir, "k6.js"), []byte(k6Script), 0o600)
}

// speed is a client's requests a second, and the CPU that it used for them.
type speed struct{ rate, cores float64 }

func (b *bench) speedOf(p peer, url string) (speed, error) {
	self, err := os.Executable()
	if err != nil {
		return speed{}, err
	}
	command := b.client("sh", "-c", p.script, p.name, url+"/products/k7", strconv.Itoa(connections), fmt.Sprintf("%.0fs", b.each.Seconds()), self)
	began := time.Now()
	rate, err := findRate(p.rate, command)
	if err != nil {
		return speed{}, err
	}
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	return speed{rate: rate, cores: cpu.Seconds() / time.Since(began).Seconds()}, nil
}

func findRate(pattern *regexp.Regexp, command *exec.Cmd) (float64, error) {
	out, err := output(command)
	if err != nil {
		return 0, err
	}
	if peerErrors.Match(out) {
		return 0, fmt.Errorf("%s had errors:\n%s", command, out)
	}
	found := pattern.FindSubmatch(out)
	if found == nil {
		return 0, fmt.Errorf("%s printed no rate:\n%s", command, out)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}
