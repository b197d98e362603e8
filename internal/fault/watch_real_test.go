package fault_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/results"
)

// runUsed carries out a step in a run that ends with it. It calls meddle, if that is set, once the fault is confirmed.
func runUsed(t *testing.T, system control.System, s fault.Step, meddle func()) (last results.Step) {
	t.Helper()
	plan, err := fault.Prepare([]fault.Step{s}, system)
	succeed(t, err)
	plan.FollowLoad()
	var once sync.Once
	c := clock.NewReal()
	plan.Run(c, s.At+*s.For, c.NewEvent(), func(s results.Step) {
		last = s
		if s.Confirmed && meddle != nil {
			once.Do(meddle)
		}
	})
	return last
}

func wantUnused(t *testing.T, s results.Step, why string) {
	t.Helper()
	wantProblem(t, s, why)
	if s.Confirmed || !s.Undone {
		t.Errorf("got %+v", s)
	}
}

// sessionTo runs the statements on a connection that the caller may close.
func sessionTo(t *testing.T, dsn string, statements ...string) (hangUp func()) {
	conn, err := pgconn.Connect(t.Context(), dsn)
	if err != nil {
		t.Error(err)
		return func() {}
	}
	for _, statement := range statements {
		if _, err := conn.Exec(t.Context(), statement).ReadAll(); err != nil {
			t.Error(err)
		}
	}
	return func() { _ = conn.Close(t.Context()) }
}

func TestRealReplicaIsWatchedAndUsed(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	keep(t, postgres, err)
	sessionTo(t, postgres.PrimaryDSN, "CREATE TABLE items (id int)")()
	succeed(t, postgres.WaitForReplay(t.Context()))
	replica, err := pgctl.Open(driver.DatabaseConfig{Primary: postgres.PrimaryDSN, Replica: postgres.ReplicaDSN})
	keep(t, replica, err)
	system, brief, long := control.System{Replica: replica}, lag("x", 100*ms, 0, 1500*ms), lag("x", 100*ms, 0, 30*second)
	onReplica := func(statements ...string) func() {
		return func() { sessionTo(t, postgres.ReplicaDSN, statements...)() }
	}

	wantUnused(t, runUsed(t, system, brief, nil), "never connected to the replica or to its primary")
	wantClean(t, runUsed(t, system, brief, onReplica("SELECT * FROM items")))

	hangUp := sessionTo(t, postgres.PrimaryDSN, "SELECT * FROM items")
	s := runUsed(t, system, brief, nil)
	wantClean(t, s)
	if !strings.Contains(s.Measured, "only the primary") {
		t.Errorf("got %+v", s)
	}
	hangUp()

	hangUp = sessionTo(t, postgres.ReplicaDSN, "SELECT * FROM items")
	const reload = "SELECT pg_reload_conf()"
	s = runUsed(t, system, long, onReplica("ALTER SYSTEM RESET recovery_min_apply_delay", reload))
	wantEndedEarly(t, s, s.ConfirmedAt, 10*second, "recovery_min_apply_delay is now 0s")
	s = runUsed(t, system, step("x", "pause-replication", 0, 30*second), onReplica("SELECT pg_wal_replay_resume()"))
	wantEndedEarly(t, s, s.ConfirmedAt, 10*second, "replay has been resumed")
	s = runUsed(t, system, long, onReplica("ALTER SYSTEM SET recovery_min_apply_delay = '2s'", reload))
	wantEndedEarly(t, s, s.ConfirmedAt, 10*second, "so it stays at 2s")
	if applies, err := replica.AppliesWithin(300 * ms); applies || err != nil {
		t.Errorf("their delay is gone: %v", err)
	}

	onReplica("ALTER SYSTEM RESET recovery_min_apply_delay", reload)()
	hangUp()
	other, err := postgres.AddStandby(t.Context(), "other")
	succeed(t, err)
	defer sessionTo(t, postgres.PrimaryDSN, "SELECT * FROM items")()
	wantUnused(t, runUsed(t, system, brief, nil), "there are others")
	both, err := pgctl.Open(driver.DatabaseConfig{Primary: postgres.PrimaryDSN, Replica: postgres.ReplicaDSN, OtherReplicas: []string{other}})
	keep(t, both, err)
	system.Replica = both
	wantClean(t, runUsed(t, system, brief, nil))
	defer sessionTo(t, other, "SELECT * FROM items")()
	wantClean(t, runUsed(t, system, brief, nil))
	wantUnused(t, runUsed(t, system, with(brief, func(s *fault.Step) { s.Replica = new(0) }), nil), "only to another replica")
}

func valkeyCLI(t *testing.T, address string, words ...string) string {
	host, port, _ := strings.Cut(address, ":")
	out, err := exec.CommandContext(t.Context(), "valkey-cli", append([]string{"-h", host, "-p", port}, words...)...).Output()
	if err != nil {
		t.Error(err)
	}
	return string(out)
}

func TestRealCacheIsWatchedAndUsed(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	cache, err := valkeyctl.Open(driver.CacheConfig{URL: server.URL()})
	keep(t, cache, err)
	system := control.System{Cache: cache, CacheDisposable: true, CacheKey: func(id string) (string, error) { return "product:" + id, nil }}
	limit := func(length time.Duration) fault.Step {
		return with(squeeze(0, length), func(s *fault.Step) { s.Policy = "volatile-ttl" })
	}
	cli := func(words ...string) func() { return func() { valkeyCLI(t, server.Addr(), words...) } }

	cli("SET", "session:1", "x")()
	wantUnused(t, runUsed(t, system, onShard(step("x", "pause-shard", 0, 1500*ms), 0), nil), "got no lookup from the application")
	wantClean(t, runUsed(t, system, limit(second), cli("GET", "product:1")))

	s := runUsed(t, system, limit(30*second), cli("CONFIG", "SET", "maxmemory", "1gb"))
	wantEndedEarly(t, s, s.ConfirmedAt, 10*second, "stays at maxmemory 1073741824 with noeviction")
	if now, err := cache.Primary(0); err != nil || now.MaxMemory != 1<<30 || now.Policy != "noeviction" {
		t.Errorf("want their limit and the policy from before, got %+v, %v", now, err)
	}

	cli("SET", "product:1", "x")()
	pause := with(onShard(step("x", "pause-shard", 0, 30*second), 0), func(s *fault.Step) { s.Recover = 100 * ms })
	s = runUsed(t, system, pause, func() { _ = server.Close() })
	wantEndedEarly(t, s, s.ConfirmedAt, 15*second, "the pause could not be renewed")
}

func TestRealProxyIsWatchedAndUsed(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows another process's sockets")
	}
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	p := behindToxiproxy(t, server.URL())
	through, _ := url.Parse(p.through)
	brief := p.step("x", fault.Network{Latency: 100 * ms}, 0, second)
	// application is another process, which keeps a connection and sends nothing more.
	application := func(address string) {
		host, port, _ := strings.Cut(address, ":")
		client := exec.CommandContext(t.Context(), "valkey-cli", "-h", host, "-p", port, "BLPOP", "jobs", "0")
		succeed(t, client.Start())
		t.Cleanup(func() { _ = client.Wait() })
	}

	application(server.Addr())
	wantUnused(t, runUsed(t, p.system, brief, nil), "nothing but cachedrill connected to the proxy")
	wantUnused(t, runUsed(t, p.system, p.step("x", everyToxic["reset"], 0, second), nil), "nothing but cachedrill connected to the proxy")
	application(through.Host)
	wantClean(t, runUsed(t, p.system, brief, nil))

	s := runUsed(t, p.system, p.step("x", fault.Network{Latency: 100 * ms}, 0, 30*second), func() {
		reply, _ := p.api.Call(t.Context(), http.MethodGet, "/proxies/app/toxics", "")
		ours := regexp.MustCompile(`cachedrill-\w+`).Find(reply)
		if _, err := p.api.Call(t.Context(), http.MethodDelete, fmt.Sprintf("/proxies/app/toxics/%s", ours), ""); err != nil {
			t.Error(err)
		}
	})
	wantEndedEarly(t, s, s.ConfirmedAt, 10*second, "Toxiproxy no longer has the toxic")
	if p.changed(t) || !s.Recovered {
		t.Errorf("the toxics are not as they were: %+v", s)
	}
}
