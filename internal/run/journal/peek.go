package journal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Peek reads the journal of the run in dir, and changes nothing. Like Open, it gives ErrInUse while the journal has an owner.
func Peek(dir string) (*Pending, error) {
	file, err := os.Open(filepath.Join(dir, File))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := lockShared(file); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	pending, err := parse(text[:bytes.LastIndexByte(text, '\n')+1])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return pending, nil
}
