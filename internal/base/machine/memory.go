// Package machine says what the computer has room for.
package machine

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/shirou/gopsutil/v3/mem"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Memory is how much more memory this process could take when it first asked, within
// the limits of its container. It is 0 if the system does not say.
func Memory() units.Bytes { return memory() }

// The first answer stands, so that a run is not refused for what the process's other runs hold.
var memory = sync.OnceValue(func() units.Bytes {
	host, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return units.Bytes(min(int64(host.Available), cgroupRoom(os.DirFS("/"))))
})

// cgroupFiles is where one version of Linux's control groups keeps its figures.
type cgroupFiles struct {
	mount, limit string
	// held is the line of memory.stat that counts what the kernel cannot take back, unlike its cache of files.
	held string
}

// cgroupRoom is the least that the process's control group, or any above it, has left.
func cgroupRoom(root fs.FS) int64 {
	room := int64(math.MaxInt64)
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		files := cgroupFiles{"sys/fs/cgroup", "memory.max", "anon"}
		if strings.Contains(controllers, "memory") {
			files = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"}
		} else if controllers != "" {
			continue
		}
		// A container may see its own group as the top one, whatever its name, so all are tried.
		for group = path.Clean("/" + group); group != "/"; group = path.Dir(group) {
			room = min(room, files.room(root, group))
		}
		room = min(room, files.room(root, "/"))
	}
	return room
}

func (f cgroupFiles) room(root fs.FS, group string) int64 {
	limit, err := strconv.ParseInt(strings.TrimSpace(read(root, path.Join(f.mount, group, f.limit))), 10, 64)
	if err != nil {
		return math.MaxInt64 // there is no such group, or its limit is "max"
	}
	_, line, _ := strings.Cut("\n"+read(root, path.Join(f.mount, group, "memory.stat")), "\n"+f.held+" ")
	number, _, _ := strings.Cut(line, "\n")
	held, _ := strconv.ParseInt(number, 10, 64) // 0 without that line
	return max(limit-held, 1)
}

// read returns nothing for a file that is not there, as on any system but Linux.
func read(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}
