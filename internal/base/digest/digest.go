// Package digest stands in for a value that is too long, or too private, to be recorded.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"unsafe"
)

// Append appends the length and a hash of text, without allocating if dst has room.
func Append(dst []byte, text string) []byte {
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(text), len(text)))
	dst = strconv.AppendInt(append(dst, '('), int64(len(text)), 10)
	return append(hex.AppendEncode(append(dst, " bytes, sha256 "...), sum[:8]), ')')
}
