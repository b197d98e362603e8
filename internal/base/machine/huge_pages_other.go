//go:build !linux

package machine

// UseHugePages does nothing on this system.
func UseHugePages[T any]([]T) {}
