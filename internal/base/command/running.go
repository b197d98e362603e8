package command

import "sync"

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
		killWithChildren(pid)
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
		killWithChildren(pid)
	}
}
