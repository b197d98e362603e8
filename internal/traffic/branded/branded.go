// Package branded reads and writes ids such as USR0NbWMtkosp8: a namespace of three
// capitals, and a snowflake in eleven base62 digits.
//
// A snowflake has 63 bits: 41 of milliseconds since 2024, and 22 of node and sequence.
package branded

import (
	"math"
	"strings"
	"time"
)

const (
	// NamespaceLength is in bytes.
	NamespaceLength = 3
	// Length is that of a whole id, in bytes.
	Length = 14

	digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base   = uint64(len(digits))

	epochMillis = 1_704_067_200_000
	timeShift   = 22
)

// IsNamespace reports whether text is three capitals.
func IsNamespace(text string) bool {
	return len(text) == NamespaceLength && !strings.ContainsFunc(text, func(r rune) bool { return r < 'A' || r > 'Z' })
}

// Append appends the part of an id that follows the namespace.
func Append(dst []byte, snowflake uint64) []byte {
	var text [Length - NamespaceLength]byte
	for i := len(text) - 1; i >= 0; i-- {
		text[i], snowflake = digits[snowflake%base], snowflake/base
	}
	return append(dst, text[:]...)
}

// Parse reports false for an id of the wrong length, namespace, alphabet or range.
func Parse(id, namespace string) (snowflake uint64, ok bool) {
	if len(id) != Length || id[:NamespaceLength] != namespace {
		return 0, false
	}
	for i := NamespaceLength; i < Length; i++ {
		digit := strings.IndexByte(digits, id[i])
		if digit < 0 || snowflake > (math.MaxInt64-uint64(digit))/base {
			return 0, false
		}
		snowflake = snowflake*base + uint64(digit)
	}
	return snowflake, true
}

// Minted is when a snowflake says that it was made.
func Minted(snowflake uint64) time.Time {
	return time.UnixMilli(epochMillis + int64(snowflake>>timeShift))
}
