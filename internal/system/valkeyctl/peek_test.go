package valkeyctl

import (
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestPeekChangesNothing(t *testing.T) {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	c, do := open(t, "redis://"+server.Addr()), direct(t, server.Addr(), 0)
	for _, words := range [][]string{
		// With this factor every use counts.
		{"CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", "0", "lfu-decay-time", "0"},
		{"SET", "text", "\xff39", "EX", "100"}, {"HSET", "hash", "price", "39"}, {"RPUSH", "list", "39"},
		{"ACL", "SETUSER", "plain", "on", ">s3cret", "~*", "+@all", "-client|no-touch"},
	} {
		check(t, do(words...).Error())
	}
	marks := func() (all []int64) {
		for _, key := range []string{"text", "hash"} {
			for _, words := range [][]string{{"OBJECT", "FREQ", key}, {"PEXPIRETIME", key}, {"DBSIZE"}} {
				n, err := do(words...).AsInt64()
				check(t, err)
				all = append(all, n)
			}
		}
		return all
	}
	before := marks()

	if e, err := c.Peek("text"); err != nil || !slices.Equal(e.Texts, []string{"\xff39"}) || e.TTL < 50*time.Second || e.TTL > 100*time.Second {
		t.Errorf("a string: %+v, %v", e, err)
	}
	if e, err := c.Peek("hash"); err != nil || !slices.Equal(e.Texts, []string{"39"}) || e.TTL >= 0 {
		t.Errorf("a hash: %+v, %v", e, err)
	}
	if e, err := c.Peek("none"); err != nil || e.Found {
		t.Errorf("no entry: %+v, %v", e, err)
	}
	_, err = c.Peek("list")
	wantError(t, err, "is a list")
	e, err := open(t, "redis://plain:s3cret@"+server.Addr()).Peek("text")
	wantError(t, err, "+client|no-touch")
	if e.TTL <= 0 || e.Texts != nil {
		t.Errorf("without NO-TOUCH, want the TTL alone: %+v", e)
	}

	if after := marks(); !slices.Equal(before, after) {
		t.Errorf("frequencies, expiries and size went from %v to %v", before, after)
	}
	check(t, do("GET", "text").Error())
	if slices.Equal(before, marks()) {
		t.Error("a plain GET leaves no mark either, so this test shows nothing")
	}
}
