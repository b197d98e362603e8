//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

const connections = 64

// bench is what all measures share.
type bench struct {
	binary string
	rounds int
	each   time.Duration

	ctx context.Context
	dir string
	// url is nginx's.
	url string
}

func (b *bench) prepare(ctx context.Context) (release func(), err error) {
	nginx, err := servers.StartNginx(ctx, func(port int) string {
		return fmt.Sprintf(`
			server {
				access_log off;
				keepalive_requests 100000000;
				listen 127.0.0.1:%d backlog=4096;
				default_type application/json;
				add_header X-Cache HIT;
				location / { return 200 '{"id":"k7","price":4900,"version":7,"degraded":false}'; }
			}`, port)
	})
	if err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "cachedrill-bench-")
	if err != nil {
		_ = nginx.Close()
		return nil, err
	}
	b.ctx, b.url = ctx, nginx.URL()
	return func() { _, _ = nginx.Close(), os.RemoveAll(b.dir) }, nil
}

// client is a command on the core that the servers do not use.
func (b *bench) client(args ...string) *exec.Cmd {
	command := exec.CommandContext(b.ctx, "taskset", append([]string{"-c", "0"}, args...)...)
	command.Dir = b.dir
	return command
}

func output(command *exec.Cmd) ([]byte, error) {
	var complaints bytes.Buffer
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", command, err, out, &complaints)
	}
	return out, err
}

// spread words the median of some figures, with the least and the greatest.
func spread(format string, figures []float64) string {
	sorted := slices.Sorted(slices.Values(figures))
	return fmt.Sprintf(format+" ("+format+" to "+format+")", sorted[len(sorted)/2], sorted[0], sorted[len(sorted)-1])
}
