package fault_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/dev/faulttest"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/results"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ask runs statements without cachedrill's client, and returns the first value of the last.
func ask(t *testing.T, dsn string, statements ...string) (value string) {
	t.Helper()
	conn, err := pgconn.Connect(context.Background(), dsn)
	succeed(t, err)
	defer conn.Close(context.Background())
	for _, statement := range statements {
		replies, err := conn.Exec(context.Background(), statement).ReadAll()
		succeed(t, err)
		if rows := replies[0].Rows; len(rows) > 0 {
			value = string(rows[0][0])
		}
	}
	return value
}

func awaitAnswer(t *testing.T, dsn, statement, want string) {
	t.Helper()
	for start := time.Now(); ask(t, dsn, statement) != want; time.Sleep(10 * ms) {
		if time.Since(start) > 20*second {
			t.Fatalf("%s never gave %q", statement, want)
		}
	}
}

// configure changes a setting on a server, and waits until it is in force.
func configure(t *testing.T, dsn, name, value string) {
	t.Helper()
	ask(t, dsn, "ALTER SYSTEM SET "+name+" = '"+value+"'", "SELECT pg_reload_conf()")
	awaitAnswer(t, dsn, "SHOW "+name, value)
}

const faultedSQL = "SELECT pg_is_wal_replay_paused() OR current_setting('recovery_min_apply_delay') <> '0'"

func faulted(t *testing.T, dsn string) bool { return ask(t, dsn, faultedSQL) == "t" }

func hostOf(dsn string) string {
	u, _ := url.Parse(dsn)
	return u.Host
}

// balancer gives each new connection to the next of its servers.
type balancer struct {
	address string
	mu      sync.Mutex
	servers []string
	turn    int
	open    []net.Conn
}

func newBalancer(t *testing.T, dsns ...string) *balancer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	keep(t, listener, err)
	b := &balancer{address: listener.Addr().String()}
	b.reroute(dsns...)
	t.Cleanup(func() { b.reroute(dsns...) })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			b.forward(client)
		}
	}()
	return b
}

func (b *balancer) forward(client net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	server, err := net.Dial("tcp", hostOf(b.servers[b.turn%len(b.servers)]))
	b.turn++
	if err != nil {
		client.Close()
		return
	}
	b.open = append(b.open, client, server)
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go relay(client, server)
	go relay(server, client)
}

// reroute cuts every connection. The next goes to the first of these servers.
func (b *balancer) reroute(dsns ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range b.open {
		conn.Close()
	}
	b.servers, b.turn, b.open = dsns, 0, nil
}

// replicaSet is a primary and two replicas, as a superuser reaches them.
type replicaSet struct {
	*servers.Postgres
	ours, other string
}

// connect logs in with the least grants that the docs give, and reaches the replica at hosts.
func (r replicaSet) connect(t *testing.T, hosts string) control.System {
	t.Helper()
	at := func(hosts string) string { return "postgres://drill:s3cret@" + hosts + "/postgres?sslmode=disable" }
	replica, err := pgctl.Open(driver.DatabaseConfig{Primary: at(hostOf(r.PrimaryDSN)), Replica: at(hosts)})
	keep(t, replica, err)
	return control.System{Replica: replica}
}

func replicaSteps() []fault.Step {
	return []fault.Step{lag("lag", 300*ms, 0, 30*second), pauseReplica("pause", 0, 30*second)}
}

func TestRealReplicaSet(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	keep(t, postgres, err)
	ask(t, postgres.PrimaryDSN, "CREATE USER drill PASSWORD 's3cret'",
		"GRANT ALTER SYSTEM ON PARAMETER recovery_min_apply_delay TO drill",
		"GRANT EXECUTE ON FUNCTION pg_reload_conf(), pg_wal_replay_pause(), pg_wal_replay_resume() TO drill")
	other, err := postgres.AddStandby(t.Context(), "other")
	succeed(t, err)
	succeed(t, postgres.WaitForReplay(t.Context()))
	r := replicaSet{postgres, postgres.ReplicaDSN, other}
	t.Run("a cut connection", r.cutConnection)
	t.Run("an undo from another process", r.anotherProcess)
	t.Run("a replica that is out of reach", r.outOfReach)
	t.Run("a read-only postgresql.auto.conf", r.readOnlySettings)
	t.Run("an edit that is not loaded", r.pendingEdit)
	t.Run("remote_apply", r.remoteApply)
	t.Run("a restart", r.restart)
	t.Run("a replacement", r.replacement)
	t.Run("another copy of the cluster", r.anotherCopy)
}

func (r replicaSet) cutConnection(t *testing.T) {
	for _, s := range replicaSteps() {
		b := newBalancer(t, r.ours, r.other)
		wantClean(t, faulttest.Run(t, r.connect(t, b.address), s, func(fault.Undo) {
			if !faulted(t, r.ours) || faulted(t, r.other) {
				t.Errorf("%s is not on the first replica alone", s.Type)
			}
			b.reroute(r.other, r.other, r.ours)
		}))
		if faulted(t, r.ours) {
			t.Fatalf("%s was left in force", s.Type)
		}
	}
}

func (r replicaSet) anotherProcess(t *testing.T) {
	// The other replica is paused by someone else, which no undo may end.
	ask(t, r.other, "SELECT pg_wal_replay_pause()")
	defer ask(t, r.other, "SELECT pg_wal_replay_resume()")
	for i, hosts := range []string{newBalancer(t, r.other, r.other, r.ours).address, hostOf(r.other) + "," + hostOf(r.ours)} {
		s := replicaSteps()[i]
		wantClean(t, faulttest.Run(t, r.connect(t, hostOf(r.ours)), s, func(undo fault.Undo) {
			succeed(t, undo.Apply(r.connect(t, hosts)))
			if faulted(t, r.ours) || !faulted(t, r.other) {
				t.Errorf("the undo of %s went to the wrong replica", s.Type)
			}
		}))
	}

	// Without sslmode, each connection takes two of the balancer's turns, and the second is the other replica's.
	inStep, err := pgctl.Open(driver.DatabaseConfig{Replica: "postgres://drill:s3cret@" + newBalancer(t, r.ours, r.other).address + "/postgres"})
	keep(t, inStep, err)
	ask(t, r.ours, "SELECT pg_wal_replay_pause()")
	ours, err := json.Marshal(r.connect(t, hostOf(r.ours)).Replica.(control.ReplicaServer).Identity())
	succeed(t, err)
	succeed(t, parseUndo(t, `{"resume_replay":true,"replica":`+string(ours)+`}`).Apply(control.System{Replica: inStep}))
	if faulted(t, r.ours) || !faulted(t, r.other) {
		t.Error("the undo went to the wrong replica")
	}

	unidentified := parseUndo(t, `{"resume_replay":true}`)
	succeed(t, unidentified.Apply(r.connect(t, hostOf(r.other))))
	if faulted(t, r.other) {
		t.Error("an undo that names no server did nothing")
	}
}

func (r replicaSet) outOfReach(t *testing.T) {
	b := newBalancer(t, r.ours)
	var saved fault.Undo
	got := faulttest.Run(t, r.connect(t, b.address), replicaSteps()[0], func(undo fault.Undo) {
		saved = undo
		b.reroute(r.other)
	})
	wantProblem(t, got, "no longer leads to the server "+hostOf(r.ours))
	if got.Undone || got.Recovered || !strings.Contains(got.ByHand, hostOf(r.ours)+" (slot replica") || !faulted(t, r.ours) {
		t.Errorf("got %+v", got)
	}
	b.reroute(r.other, r.ours)
	succeed(t, saved.Apply(r.connect(t, b.address)))
	if faulted(t, r.ours) {
		t.Fatal("the delay was left in force")
	}
}

func (r replicaSet) restart(t *testing.T) {
	b := newBalancer(t, r.other, r.ours)
	got := faulttest.Run(t, r.connect(t, hostOf(r.ours)), replicaSteps()[0], func(undo fault.Undo) {
		succeed(t, r.Restart(t.Context(), r.ours))
		if !faulted(t, r.ours) {
			t.Error("the delay did not survive the restart")
		}
		succeed(t, undo.Apply(r.connect(t, b.address)))
		if faulted(t, r.ours) {
			t.Error("the delay was left in force")
		}
	})
	if !got.Confirmed || !got.Undone {
		t.Errorf("got %+v", got)
	}
}

func (r replicaSet) replacement(t *testing.T) {
	b := newBalancer(t, r.ours)
	system := r.connect(t, b.address)
	system.Commands = &command.Runner{}
	redeploy := with(step("redeploy", "exec", 0, 10*ms), func(s *fault.Step) { s.Run, s.Undo = command.Line{"true"}, command.Line{"true"} })
	fresh, err := r.AddStandby(t.Context(), "fresh")
	succeed(t, err)

	b.reroute(r.other, fresh)
	wantRefusal(t, system.Replica.CanPause(), "database.replica no longer leads to")
	runReal(t, system, redeploy)
	wantClean(t, faulttest.Run(t, system, replicaSteps()[0], func(fault.Undo) {
		if !faulted(t, fresh) || faulted(t, r.other) {
			t.Error("the fault is not on the new replica alone")
		}
	}))
}

func (r replicaSet) readOnlySettings(t *testing.T) {
	file := filepath.Join(ask(t, r.ours, "SHOW data_directory"), "postgresql.auto.conf")
	system := r.connect(t, hostOf(r.ours))
	succeed(t, os.Chmod(file, 0o400))
	got := runReal(t, system, replicaSteps()[0])["lag"]
	wantProblem(t, got, "can write postgresql.auto.conf")
	if got.Confirmed || !got.Undone || got.ByHand != "" {
		t.Errorf("got %+v", got)
	}

	// A delay that reached the file is something to undo, even if it was never loaded.
	succeed(t, os.Chmod(file, 0o600))
	ask(t, r.ours, "ALTER SYSTEM SET recovery_min_apply_delay = 300")
	succeed(t, os.Chmod(file, 0o400))
	undo := parseUndo(t, `{"restore_delay":{}}`)
	wantRefusal(t, undo.Apply(system), "the replica refused ALTER SYSTEM")
	succeed(t, os.Chmod(file, 0o600))
	succeed(t, undo.Apply(system))
}

func (r replicaSet) pendingEdit(t *testing.T) {
	replica, err := pgctl.Open(driver.DatabaseConfig{Primary: r.PrimaryDSN, Replica: r.ours})
	keep(t, replica, err)
	succeed(t, replica.CanDelay())
	for _, name := range []string{"config_file", "hba_file"} {
		// The server knows a file's time only to the second.
		file, later := ask(t, r.ours, "SHOW "+name), time.Now().Add(2*second)
		succeed(t, os.Chtimes(file, later, later))
		wantRefusal(t, replica.CanDelay(), file+" was edited after the replica last loaded it")
		succeed(t, os.Chtimes(file, later, later.Add(-time.Hour)))
	}
	succeed(t, replica.CanDelay())
}

func (r replicaSet) remoteApply(t *testing.T) {
	want := func(refusal string, change func(*fault.Step)) {
		t.Helper()
		for _, s := range replicaSteps() {
			_, err := fault.Prepare([]fault.Step{with(s, change)}, r.connect(t, hostOf(r.ours)))
			if refusal == "" {
				succeed(t, err)
			} else {
				wantRefusal(t, err, "0.blocks_commits: the fault could block other clients' commits: "+refusal)
			}
		}
	}
	asIs := func(*fault.Step) {}
	configure(t, r.PrimaryDSN, "synchronous_standby_names", "*")
	defer configure(t, r.PrimaryDSN, "synchronous_standby_names", "")
	want("", asIs)
	ask(t, r.PrimaryDSN, "CREATE USER app", "ALTER USER app SET synchronous_commit = remote_apply")
	want("a role or database has", asIs)
	ask(t, r.PrimaryDSN, "DROP USER app")

	configure(t, r.PrimaryDSN, "synchronous_commit", "remote_apply")
	defer configure(t, r.PrimaryDSN, "synchronous_commit", "on")
	want("the primary has", asIs)
	want("", func(s *fault.Step) { s.BlocksCommits = true })
	want("", func(s *fault.Step) { s.Observe = true })
	ask(t, r.PrimaryDSN, "ALTER USER drill SET synchronous_commit = local")
	want(`user "drill" has`, asIs)
	ask(t, r.PrimaryDSN, "ALTER USER drill RESET ALL")

	configure(t, r.PrimaryDSN, "synchronous_standby_names", "other")
	plan, err := fault.Prepare(replicaSteps()[1:], r.connect(t, hostOf(r.ours)))
	succeed(t, err)
	if got := plan.Scope(0).Servers; len(got) != 1 || !strings.Contains(got[0], hostOf(r.ours)) {
		t.Errorf("the step would touch %q", got)
	}

	// The replica becomes the second choice after preflight.
	configure(t, r.PrimaryDSN, "synchronous_standby_names", "FIRST 1 (other, walreceiver)")
	var got results.Step
	wall := clock.NewReal()
	plan.Run(wall, 5*second, wall.NewEvent(), func(state results.Step) { got = state })
	wantProblem(t, got, "not injected: the fault could block")
}

func (r replicaSet) anotherCopy(t *testing.T) {
	want := func(primary, refusal string) {
		t.Helper()
		replica, err := pgctl.Open(driver.DatabaseConfig{Primary: primary, Replica: r.ours})
		keep(t, replica, err)
		for i, verb := range []string{"delay", "pause"} {
			_, err := fault.Prepare(replicaSteps()[i:i+1], control.System{Replica: replica})
			wantRefusal(t, err, "0.type: cannot "+verb+" the replica: database.replica "+refusal)
		}
	}
	// A promoted copy has the same identifier, and the first primary goes on past it.
	ask(t, r.other, "SELECT pg_promote()")
	ask(t, r.PrimaryDSN, "CREATE TABLE filler AS SELECT generate_series(1, 50000)")
	succeed(t, r.WaitForReplay(t.Context()))
	want(r.other, "has applied more WAL")
}
