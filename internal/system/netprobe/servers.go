package netprobe

import (
	"math/big"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/cachedrill/cachedrill/results"
)

// LocalServers reads the processor time of the processes on this machine that listen on a port. It is for one task at a time.
type LocalServers struct {
	port string
	// busy has the processor time that each process had taken when it was last read, and total what all have taken since they were found.
	busy  map[int32]float64
	total float64
}

// FindLocalServers returns nil if it sees no such process, as on another system than Linux or for another user's server.
func FindLocalServers(port string) *LocalServers {
	s := &LocalServers{port: port}
	s.find()
	if len(s.busy) == 0 {
		return nil
	}
	return s
}

// find leaves out a process whose children listen too: it only looks after its workers, and would pass for an idle one.
func (s *LocalServers) find() {
	s.busy = map[int32]float64{}
	listeners := slices.DeleteFunc(socketsOf("/proc/self"), func(one socket) bool { return one.state != listening || !hasPort(one.local, s.port) })
	if len(listeners) == 0 {
		return
	}
	pids, _ := process.Pids() // without a list, none is found
	var parents []int32
	for _, pid := range pids {
		inodes := inodesOf(folderOf(pid))
		if int(pid) == os.Getpid() || !slices.ContainsFunc(listeners, func(one socket) bool { return inodes[one.inode] }) {
			continue
		}
		server := &process.Process{Pid: pid}
		times, err := server.Times()
		if err == nil {
			parent, _ := server.Ppid() // 0 is nobody
			s.busy[pid], parents = times.User+times.System, append(parents, parent)
		}
	}
	for _, parent := range parents {
		delete(s.busy, parent)
	}
}

// Read gives as Cores the most that the processes could use: the cores that they may run on, or their threads if those are fewer.
func (s *LocalServers) Read() *results.ServersReading {
	var allowed big.Int
	threads, replaced := 0, len(s.busy) == 0
	for pid, before := range s.busy {
		times, err := (&process.Process{Pid: pid}).Times()
		if err != nil {
			replaced = true
			continue
		}
		s.busy[pid] = times.User + times.System
		s.total += max(s.busy[pid]-before, 0)
		count, mask := threadsAndCores(pid)
		threads += count
		allowed.Or(&allowed, mask)
	}
	if replaced {
		s.find()
		return nil // with a worker missing, the rest would look busier than they are
	}
	cores := 0
	for _, word := range allowed.Bits() {
		cores += bits.OnesCount(uint(word))
	}
	return &results.ServersReading{Cores: min(cores, threads), CoresBusy: s.total}
}

func folderOf(pid int32) string { return filepath.Join("/proc", strconv.Itoa(int(pid))) }

// threadsAndCores returns a process's number of threads, and a bit for each core that it may run on.
func threadsAndCores(pid int32) (threads int, cores *big.Int) {
	cores = new(big.Int)
	status, _ := os.ReadFile(filepath.Join(folderOf(pid), "status")) // a process that has just ended has neither
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch name {
		case "Threads":
			threads, _ = strconv.Atoi(value)
		case "Cpus_allowed":
			cores.SetString(strings.ReplaceAll(value, ",", ""), 16)
		}
	}
	return threads, cores
}
