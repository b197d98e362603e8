package machine

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// UseHugePages asks for large pages under a table that is not yet filled, and that will be read at random.
// With small ones, most reads of a table of hundreds of megabytes first wait for its page to be found.
func UseHugePages[T any](table []T) {
	if len(table) == 0 {
		return
	}
	size := len(table) * int(unsafe.Sizeof(table[0]))
	if size >= 4*hugePage {
		// It is only advice: a kernel that declines leaves the table as it was.
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&table[0])), size), unix.MADV_HUGEPAGE)
	}
}
