package valkeyctl

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestInfoLeavesOutAFaultsOwnCommands(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	c, application := open(t, server.URL()), direct(t, server.Addr(), 0)
	want := func(counts string) {
		t.Helper()
		nodes, err := c.Stats()
		check(t, err)
		fields := nodes[server.Addr()]
		calls, _, _ := strings.Cut(fields["cmdstat_pexpireat"], ",")
		if got := fmt.Sprintf("%s hits, %s misses, %s", fields["keyspace_hits"], fields["keyspace_misses"], calls); got != counts {
			t.Errorf("got %s, want %s", got, counts)
		}
	}
	check(t, errors.Join(application("MSET", "a", "1", "b", "2").Error(), application("MGET", "a", "c").Error()))
	check(t, application("PEXPIREAT", "c", "1").Error())
	keys := []string{"a", "b", "c"}
	_, _, err = c.Expiries(keys)
	check(t, err)
	if removed, err := c.Expire(keys); removed != 2 {
		t.Fatalf("%d keys expired: %v", removed, err)
	}
	want("1 hits, 1 misses, calls=1")

	check(t, application("CONFIG", "RESETSTAT").Error())
	want("0 hits, 0 misses, ")
	check(t, application("MGET", "c", "d").Error())
	want("0 hits, 2 misses, ")
}
