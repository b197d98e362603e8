package servers

import (
	"errors"
	"syscall"
)

func supported() error {
	return errors.New("cachedrill cannot start Valkey or PostgreSQL on Windows; use --stack embedded, or run it under WSL")
}

func ownGroup(*account) *syscall.SysProcAttr { return nil }

func signalGroup(int, syscall.Signal) {}
