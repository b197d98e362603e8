// Package inputfile opens the files that a profile or a flag names. It refuses at once what
// would hang the program or fill its memory: a device, a folder, an idle pipe, or too many bytes.
package inputfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Kind is what a file is for, and what that allows.
type Kind struct {
	// Name begins the kind's row in docs/reference/profiles.md.
	Name  string
	Limit int64
	// MayBePipe is set if the file is read only once.
	MayBePipe bool
	// shrink is the remedy for a file over the limit.
	shrink string
}

// MaxProfile is the limit on a profile, in bytes.
const MaxProfile = 1 << 20

// The kinds of file.
var (
	Profile     = Kind{"A profile", MaxProfile, true, "keep long lists of keys in a file of their own"}
	Certificate = Kind{"A certificate", 4 << 20, false, "leave in it only the certificates or the key that are needed"}
	Settings    = Kind{"A file of settings", 4 << 20, false, "leave in it only the entries that are needed"}
	Summary     = Kind{"A run's summary", 64 << 20, false, `"cachedrill report" writes it again`}
	Token       = Kind{"A token file", 64 << 10, false, "give the token alone"}
	Keys        = Kind{"A key file", 2 << 30, true, "keep the most popular keys and the columns that you use"}
	ReplayedLog = Kind{"A log for a replay", 1 << 40, false, "split it, and name the parts with a glob"}
	Dashboard   = Kind{"A dashboard's export", 32 << 20, true, "export the sum of the series, for the time around the incident"}
	FittedLog   = Kind{"A log for fit", 1 << 40, true, "split it, and name the parts with a glob"}
)

// pipeWait is how long a named pipe may be without a writer.
const pipeWait = 2 * time.Second

// LimitText is the limit as people write it.
func (k Kind) LimitText() string {
	size, unit := k.Limit>>10, 0
	for ; size >= 1<<10; size >>= 10 {
		unit++
	}
	return fmt.Sprintf("%d %ciB", size, "KMGT"[unit])
}

// Check says what is wrong with a file, and what to do, without opening it.
// The error for a missing file is an fs.ErrNotExist.
func (k Kind) Check(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, cannotOpen(path, err)
	}
	isPipe := info.Mode()&fs.ModeNamedPipe != 0
	switch {
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name the file itself", path)
	case isPipe && !k.MayBePipe:
		return nil, fmt.Errorf("%s is a pipe, and has to be read more than once; save what it gives in a plain file", path)
	case !isPipe && !info.Mode().IsRegular() && path != os.DevNull:
		return nil, fmt.Errorf("%s is a device or a socket; name a plain file", path)
	case info.Size() > k.Limit:
		return nil, k.tooLarge(path)
	}
	return info, nil
}

// Open is Check, and opens the file. Whoever reads a pipe from it must keep count of the bytes.
func (k Kind) Open(path string) (*os.File, fs.FileInfo, error) {
	info, err := k.Check(path)
	if err != nil {
		return nil, nil, err
	}
	if info.Mode()&fs.ModeNamedPipe != 0 {
		file, err := openPipe(path)
		return file, info, err
	}
	file, err := os.Open(path)
	return file, info, cannotOpen(path, err)
}

// Read returns the whole of a text file, as UTF-8 and without a byte order mark.
func (k Kind) Read(path string) ([]byte, fs.FileInfo, error) {
	file, info, err := k.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	// A pipe has no size, and a file may be growing.
	text, err := io.ReadAll(io.LimitReader(file, k.Limit+1))
	if int64(len(text)) > k.Limit {
		return nil, nil, k.tooLarge(path)
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, info, cannotOpen(path, err)
}

// openPipe gives up where os.Open would wait for a writer for ever.
func openPipe(path string) (*os.File, error) {
	type opened struct {
		file *os.File
		err  error
	}
	result := make(chan opened, 1)
	go func() {
		file, err := os.Open(path)
		result <- opened{file, err}
	}()
	select {
	case r := <-result:
		return r.file, cannotOpen(path, r.err)
	case <-time.After(pipeWait):
		return nil, fmt.Errorf("%s is a pipe that nothing writes to; start its writer first, or name a plain file", path)
	}
}

func (k Kind) tooLarge(path string) error {
	return fmt.Errorf("%s is over %s; %s", path, k.LimitText(), k.shrink)
}

// cannotOpen returns nil if err is nil.
func cannotOpen(path string, err error) error {
	pathErr, hasPath := errors.AsType[*fs.PathError](err)
	if hasPath {
		err = pathErr.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w; check the path, which in a profile starts from the profile's folder", path, err)
	}
	return fmt.Errorf("%s: %w; make the file readable", path, err)
}
