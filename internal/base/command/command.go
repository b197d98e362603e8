// Package command runs the argument lists in a profile, without a shell.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

const (
	maxOutput = 1 << 20
	// lingering is how long a command's children may keep its output open after it has ended.
	lingering = 200 * time.Millisecond
)

// Line is a program and its arguments. They may hold ${env:NAME}, which is filled
// in only when it runs.
type Line []string

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// String is the line as one would type it into a shell.
func (l Line) String() string {
	words := make([]string, len(l))
	for i, word := range l {
		words[i] = word
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// Runner runs lines. Having one means that the user allowed it.
type Runner struct {
	// Dir is the profile's folder, where commands run.
	Dir string
	// Env looks up ${env:NAME}.
	Env func(name string) (string, error)
	// Track, if set, is told when each command begins and ends.
	Track func(pid int, ended bool)
}

// Check finds the line's program and secrets, without running anything.
func (r *Runner) Check(l Line) error {
	_, err := r.prepare(context.Background(), l)
	return err
}

func (r *Runner) prepare(ctx context.Context, l Line) (*exec.Cmd, error) {
	if len(l) == 0 {
		return nil, errors.New("the command is empty; list the program and its arguments, as in [docker, stop, cache-1]")
	}
	words := make([]string, len(l))
	for i, word := range l {
		if strings.Contains(word, secrets.Mask) {
			return nil, problem.At(strconv.Itoa(i), "%s stands for a credential that was not saved; give it again, best as ${env:NAME}", secrets.Mask)
		}
		var err error
		words[i], err = template.Expand(word, r.Env)
		if err != nil {
			return nil, problem.Under(strconv.Itoa(i), err)
		}
	}
	program, err := exec.LookPath(r.locate(words[0]))
	switch {
	case err != nil && len(l) == 1 && strings.Contains(l[0], " "):
		return nil, fmt.Errorf("there is no program %q, and no shell to split it; list the words, as in [%s]", l[0], strings.Join(strings.Fields(l[0]), ", "))
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the program %q may not be run; make it executable, as with chmod +x", l[0])
	case err != nil:
		return nil, fmt.Errorf("the program %q cannot be found or run; install it, or give its path", l[0])
	}
	cmd := exec.CommandContext(ctx, program, words[1:]...)
	cmd.Dir, cmd.WaitDelay = r.Dir, lingering
	isolate(cmd)
	return cmd, nil
}

// locate makes a relative path, but not a bare name, start from the profile's folder.
func (r *Runner) locate(program string) string {
	if filepath.Base(program) == program || filepath.IsAbs(program) || r.Dir == "" {
		return program
	}
	return filepath.Join(r.Dir, program)
}

// Run waits for the line to succeed, and returns its standard output, even if it fails. variables,
// as NAME=value, are added to its environment. At the timeout, or when ctx ends,
// it is killed with its children.
func (r *Runner) Run(ctx context.Context, l Line, timeout time.Duration, variables ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd, err := r.prepare(ctx, l)
	if err != nil {
		return nil, err
	}
	var out, complaints boundedBuffer
	cmd.Stdout, cmd.Stderr, cmd.Env = &out, &complaints, append(os.Environ(), variables...)
	switch err := r.await(cmd); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return out.kept.Bytes(), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("%s did not end within %s", l[0], timeout)
	default:
		return out.kept.Bytes(), fmt.Errorf("%s: %w%s", l[0], err, complaints.lastLine())
	}
}

func (r *Runner) await(cmd *exec.Cmd) error {
	// Linux kills the command when the thread that started it ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	if r.Track != nil {
		r.Track(cmd.Process.Pid, false)
		defer r.Track(cmd.Process.Pid, true)
	}
	return cmd.Wait()
}

// boundedBuffer keeps the start of what is written to it.
type boundedBuffer struct{ kept bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	b.kept.Write(data[:min(len(data), maxOutput-b.kept.Len())])
	return len(data), nil
}

// lastLine is whole or left out: a secret that is cut in two would escape redaction.
func (b *boundedBuffer) lastLine() string {
	const maxShown = 1000
	text := strings.TrimSpace(b.kept.String())
	if line := text[strings.LastIndexByte(text, '\n')+1:]; line != "" && len(line) <= maxShown {
		return ": " + line
	}
	return ""
}

// Running is the commands that a Runner has under way. It is safe for concurrent use.
type Running struct {
	mu     sync.Mutex
	pids   map[int]bool
	killed bool
}

// Track is for Runner.Track.
func (r *Running) Track(pid int, ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case ended:
		delete(r.pids, pid)
	case r.killed:
		KillWithChildren(pid)
	case r.pids == nil:
		r.pids = map[int]bool{pid: true}
	default:
		r.pids[pid] = true
	}
}

// Kill ends each command with its children, and any that begins later.
func (r *Running) Kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.killed = true
	for pid := range r.pids {
		KillWithChildren(pid)
	}
}
