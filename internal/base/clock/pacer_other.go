//go:build !linux

package clock

func newRealPacer() Pacer { return runtimePacer{} }
