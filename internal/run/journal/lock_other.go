//go:build !unix

package journal

import "os"

// lock does nothing here, so an undo is not refused while its run is still going.
func lock(*os.File) error { return nil }

func lockShared(*os.File) error { return nil }
