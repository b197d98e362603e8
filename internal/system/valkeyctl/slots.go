package valkeyctl

import (
	"strconv"
	"strings"
	"sync"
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

// tags has a hash tag for each slot. Every slot has one below 110,000.
var tags = sync.OnceValue(func() []string {
	table := make([]string, hashSlots)
	for n, missing := 0, hashSlots; missing > 0; n++ {
		tag := strconv.Itoa(n)
		if slot := slotOf(tag); table[slot] == "" {
			table[slot] = tag
			missing--
		}
	}
	return table
})
