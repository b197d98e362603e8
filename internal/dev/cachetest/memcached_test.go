package cachetest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// say sends a command as it is, and returns the first line of the reply.
func say(t *testing.T, s server, command string) string {
	t.Helper()
	conn, err := net.Dial("tcp", s.address)
	keep(t, conn, err)
	_, err = fmt.Fprintf(conn, "%s\r\n", command)
	must(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func TestBadCacheAddressesAreRefused(t *testing.T) {
	for cache, want := range map[string]string{
		`url: "memcached://localhost/0"`:                                            "no databases",
		`url: "memcached://localhost:1,localhost:2"`:                                "write a pool as a list",
		`url: "memcached://drill@localhost"`:                                        "both a user and a password",
		`url: "memcached://drill:s3cret%zz@localhost"`:                              "percent-encoded",
		`url: "memcached://localhost", tls: {server_name: a}`:                       "memcacheds://",
		`url: "memcached://localhost", sentinel: {primary: a}`:                      "no Sentinel",
		`url: ["memcached://localhost", "redis://localhost"]`:                       "cache.url.1: this is another kind",
		`url: ["memcached://localhost", "memcached://localhost:11211"]`:             "cache.url.1: this server is in the list already",
		`url: ["redis://localhost", "redis://localhost:1"], sentinel: {primary: a}`: "has no Sentinel",
		`url: []`: "the key is missing",
	} {
		_, err := parse(httpTarget, cache, "")
		wantError(t, err, "p.yaml:5", want)
		if strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("the password is shown: %v", err)
		}
	}
}

func TestMemcachedReadsLeaveNoTrace(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	s, _ := startMemcached(t)
	d := open(t, cacheAt(s), "")
	s.store(t, "product:1")
	say(t, s, "md product:1 I")
	_, err := d.Layers.Cache("1")
	must(t, err)
	if got := say(t, s, "me product:1"); !strings.Contains(got, "fetch=no") {
		t.Errorf("the read counted as a use: %s", got)
	}
	if got := say(t, s, "mg product:1"); !strings.Contains(got, "W") {
		t.Errorf("the application's first read of a stale entry is not told to refill it: %s", got)
	}

	say(t, s, "ms cHJvZHVjdDphIGI= 1 b\r\nx") // "product:a b", as the binary protocol allows
	got, err := d.Layers.Cache("a b")
	if err != nil || !got.Found || got.TTL >= 0 {
		t.Errorf("a key with a space and no TTL gave %+v, %v", got, err)
	}
	wantClean(t, runStep(t, cacheAt(s), `{name: x, type: flush, pattern: "product:a*"}`, nil))
	s.holds(t, true, "product:1")

	prefix := strings.Repeat("p", 249)
	long := strings.Replace(cacheAt(s), "product:", prefix, 1)
	s.store(t, prefix+"1")
	wantClean(t, runStep(t, long, `{name: x, type: expire, key: "1"}`, nil))
	wantError(t, refusal(t, long, `{name: x, type: expire, keys: ["1", "10"]}`), "251 bytes")

	dial, _, err := drivers.ReplyTimer(s.url, nil)
	must(t, err)
	timed, err := dial(t.Context())
	must(t, err)
	defer timed.Close()
	took, err := timed.Fetch(t.Context(), 100_000)
	if took <= 0 || err != nil {
		t.Errorf("timing a reply gave %v, %v", took, err)
	}
}

func TestMemcachedRefusesWhatItCannotDo(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	locked, _ := startMemcached(t, "-F")
	for step, remedy := range map[string]string{
		"type: flush": "without -F",
		"type: kill-shard, shard: 0, restarts_itself: true":    "with -A",
		"type: pause-shard, shard: 0":                          "kill -STOP",
		"type: failover":                                       "add run",
		"type: limit-memory, memory: 1mb":                      "no limit under 8mb",
		"type: limit-memory, memory: 50%, policy: allkeys-lfu": "remove this key",
	} {
		wantError(t, refusal(t, cacheAt(locked)+", disposable: true", "{name: x, "+step+"}"), remedy)
	}

	unlisted, _ := startMemcached(t, "-X")
	unlisted.store(t, "product:1")
	wantError(t, refusal(t, cacheAt(unlisted), "{name: x, type: flush}"), "without -X", "disposable: true")
	wantError(t, refusal(t, cacheAt(unlisted), "{name: x, type: limit-memory, memory: 8mb}"), "no telling", "disposable: true")
	wantClean(t, runStep(t, cacheAt(unlisted), `{name: x, type: expire, key: "1"}`, nil))
	unlisted.store(t, "product:1")
	stop := repeat(func(int) { _, _ = unlisted.get("product:1") })
	wantClean(t, runStep(t, cacheAt(unlisted)+", disposable: true", "{name: x, type: flush, at: 1s}", nil))
	stop()
	unlisted.holds(t, false, "product:1")
}

func TestMemcachedLogin(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	users := filepath.Join(t.TempDir(), "users")
	must(t, os.WriteFile(users, []byte("drill:s3cret\n"), 0o600))
	guarded, _ := startMemcached(t, "-Y", users)
	unguarded, _ := startMemcached(t)
	try := func(login string, s server) error {
		_, err := tryOpen(t, httpTarget, fmt.Sprintf(`url: "memcached://%s%s"`, login, s.address), "")
		return err
	}
	must(t, try("drill:s3cret@", guarded))
	wantError(t, try("drill:wrong@", guarded), "p.yaml:5", "cache.url", "check the user and password")
	wantError(t, try("", guarded), "wants a login")
	must(t, try("drill:s3cret@", unguarded))
	unguarded.holds(t, false, "login")
}

func TestMemcachedIsPausedByCommand(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	s, process := startMemcached(t)
	s.store(t, "product:1")
	step := fmt.Sprintf(`{name: x, type: pause-shard, shard: 0, run: [sh, -c, "kill -STOP %d"], undo: [sh, -c, "kill -CONT %[1]d"]}`, process.PID())
	wantClean(t, runStep(t, cacheAt(s), step, func(fault.Undo) {}))
	s.holds(t, true, "product:1")
}

func TestARestartedMemcachedGetsNoFault(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	s, process := startMemcached(t)
	cache := open(t, cacheAt(s), "").System.Cache
	must(t, process.Restart(t.Context()))
	must(t, s.set("session:1", "x", time.Hour))
	wantError(t, cache.Flush(0), "has restarted", "nothing was sent")
	s.holds(t, true, "session:1")

	cache.(control.CacheIdentities).AllowRestarts()
	must(t, cache.Flush(0))
	s.holds(t, false, "session:1")
}
