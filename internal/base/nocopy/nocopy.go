// Package nocopy reads bytes as a string without the copy that would cost an allocation for every reply.
package nocopy

import "unsafe"

// String is valid only while the bytes stay as they are.
func String(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
