package model

import "strings"

const slots = 16384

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

// slot hashes the text between a key's first braces, or the whole key if there is none.
func slot(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	return int(checksum(0, key) % slots)
}

// checksum goes on from that of the text before.
func checksum(crc uint16, text string) uint16 {
	for i := range len(text) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^text[i]]
	}
	return crc
}

// ShardOf places a key in a cluster whose shard i starts at slot i*16384/shards.
func ShardOf(key string, shards int) int { return shardOfSlot(slot(key), shards) }

func shardOfSlot(slot, shards int) int { return ((slot+1)*shards - 1) / slots }
