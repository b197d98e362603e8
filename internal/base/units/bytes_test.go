package units

import (
	"strings"
	"testing"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]Bytes{"0": 0, "64b": 64, "4kb": 4096, "4 KiB": 4096, "1.5MB": 3 << 19, "13gb": 13 << 30, "1e3b": 1000, "1023kb": 1023 << 10} {
		var got, again Bytes
		err := got.UnmarshalText([]byte(text))
		if err != nil || got != want || again.UnmarshalText([]byte(got.String())) != nil || again != want {
			t.Errorf("%q read as %d (%v), and as %d once written; want %d", text, got, err, again, want)
		}
	}
	for text, want := range map[string]string{
		"4096": "write 4096b", "4k": "not a size", "kb": "not a size", "": "not a size", "NaNb": "not a size", "1,5kb": "not a size",
		"-1kb": "out of range", "0.1b": "out of range", "1e30gb": "out of range",
	} {
		err := new(Bytes).UnmarshalText([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestBandwidths(t *testing.T) {
	for text, want := range map[string]Bandwidth{"0": 0, "1GB/s": 1e9, "1gb/s": 1e9, "10 Gbit/s": 1.25e9, "100Mbps": 12.5e6, "500B/s": 500} {
		var got, again Bandwidth
		err := got.UnmarshalText([]byte(text))
		if err != nil || got != want || again.UnmarshalText([]byte(got.String())) != nil || again != want {
			t.Errorf("%q read as %g (%v), and as %g once written; want %g", text, got, err, again, want)
		}
	}
	for _, text := range []string{"1GB", "1000", "/s", "-1GB/s", "1e30GB/s", "1GB/m", "10Gb/s", "100 Mb/s", "100MBps"} {
		if new(Bandwidth).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
