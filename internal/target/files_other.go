//go:build !linux

package target

func reserveFiles(int) {}
