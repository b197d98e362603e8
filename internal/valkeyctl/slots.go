package valkeyctl

import (
	"strconv"
	"strings"
)

const hashSlots = 16384

// slotOf is the cluster's hash of a key: CRC-16/XMODEM of its tag, or of all of it.
func slotOf(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
	}
	return int(crc) % hashSlots
}

// tagFor finds a hash tag that lands in the slot. Every slot has one below 110,000.
func tagFor(slot int) string {
	for n := 0; ; n++ {
		if tag := strconv.Itoa(n); slotOf(tag) == slot {
			return tag
		}
	}
}
