package signals

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/memcachedctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

func TestReadingsOfRealCaches(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	valkey, err := servers.StartValkey(t.Context())
	check(t, err)
	defer valkey.Close()
	memcached, err := testservers.StartMemcached(t.Context(), "-t", "2")
	check(t, err)
	defer memcached.Close()

	const size = 50_000
	value := strings.Repeat("x", size)
	for _, server := range []struct {
		driver          driver.Cache
		url, talk, last string
		threads         int
	}{
		{valkeyctl.Driver{}, valkey.URL(), "SET a " + value + "\r\nGET a\r\nGET a\r\nGET b\r\n", "$-1", 1},
		{memcachedctl.Driver{}, memcached.URL(), fmt.Sprintf("set a 0 0 %d\r\n%s\r\nget a\r\nget a\r\nget b\r\nmn\r\n", size, value), "MN", 2},
	} {
		cache, err := server.driver.Open(driver.CacheConfig{URL: server.url})
		check(t, err)
		defer cache.Close()
		read := NewReadings(cache.(driver.StatsReader), nil)
		before := read().Caches[0]
		for range 5 {
			read()
		}

		app, err := net.Dial("tcp", before.Name)
		check(t, err)
		defer app.Close()
		_, err = app.Write([]byte(server.talk))
		check(t, err)
		replies := bufio.NewScanner(app)
		for replies.Scan() && replies.Text() != server.last {
		}

		r := read().Caches[0]
		sent := r.BytesOut - before.BytesOut
		if r.Commands-before.Commands != 4 || r.Hits-before.Hits != 2 || r.Misses-before.Misses != 1 || r.Entries != 1 ||
			sent < 1.9*size || sent > 2.2*size || r.Memory < size || r.Busy == 0 || r.Threads != server.threads {
			t.Errorf("%s: got %+v after %+v", server.url, r, before)
		}
	}
}

type statsFunc func() (driver.NodeStats, error)

func (f statsFunc) Stats() (driver.NodeStats, error) { return f() }

func TestOnlyACacheThatNeverAnswersIsLeftAlone(t *testing.T) {
	for answers, want := range map[int]int{0: maxUnanswered, 1: 10} {
		asked := 0
		read := NewReadings(statsFunc(func() (driver.NodeStats, error) {
			asked++
			if asked > answers {
				return nil, errors.New("NOPERM")
			}
			return driver.NodeStats{"a:1": {}}, nil
		}), nil)
		for range 10 {
			read()
		}
		if asked != want {
			t.Errorf("with %d answers it was asked %d times, want %d", answers, asked, want)
		}
	}
}
