package main

import (
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// respell sets $GUARDED_URL, which reaches the same server as $URL by an address that the guard does not take for loopback.
func cmdRespell(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("GUARDED_URL", strings.Replace(ts.Getenv("URL"), "127.0.0.1", "0.0.0.0", 1))
}
