//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
)

// inflateFor is the peer for pages that all differ. It unpacks the working folder's pages in turn, with the
// library that cachedrill uses, and has no network.
func inflateFor(duration time.Duration) error {
	var pages [bodies][]byte
	for n := range pages {
		page, err := os.ReadFile(fmt.Sprint(n, ".nonce.gz"))
		if err != nil {
			return err
		}
		pages[n] = page
	}
	var packed bytes.Reader
	var unpacker gzip.Reader
	var plain bytes.Buffer
	began, done := time.Now(), 0
	for ; time.Since(began) < duration; done++ {
		packed.Reset(pages[done%bodies])
		plain.Reset()
		if err := unpacker.Reset(&packed); err != nil {
			return err
		}
		if _, err := plain.ReadFrom(&unpacker); err != nil {
			return err
		}
	}
	fmt.Printf("%.0f pages/s\n", float64(done)/time.Since(began).Seconds())
	return nil
}
