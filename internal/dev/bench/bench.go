//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const connections = 64

// bench is what all measures share.
type bench struct {
	binary string
	rounds int
	each   time.Duration

	ctx context.Context
	dir string
	// url is that of an nginx with the small JSON reply.
	url string
}

func (b *bench) prepare(ctx context.Context) (release func(), err error) {
	b.ctx = ctx
	b.dir, err = os.MkdirTemp("", "cachedrill-bench-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeBodies(b.dir), writeCertificate(b.dir)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	nginx, url, err := b.serve(smallJSON)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	b.url = url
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
	return fmt.Sprintf(format+" ("+format+" to "+format+")", median(figures), slices.Min(figures), slices.Max(figures))
}

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }
