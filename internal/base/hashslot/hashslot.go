// Package hashslot places a key in a slot of a Valkey cluster.
package hashslot

import "strings"

// Count is how many slots a cluster has.
const Count = 16384

// crcTable is CRC-16/XMODEM, the checksum of Valkey's cluster specification.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
		table[i] = crc
	}
	return table
}()

// Of hashes the text between a key's first braces, or the whole key if there is none.
func Of(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	return int(Checksum(0, key) % Count)
}

// Checksum goes on from that of the text before.
func Checksum(crc uint16, text string) uint16 {
	for i := range len(text) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^text[i]]
	}
	return crc
}
