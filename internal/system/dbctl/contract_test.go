package dbctl_test

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/faulttest"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/results"
)

// TestContract holds every driver to the same behaviour on real servers, as a user with the least grants.
func TestContract(t *testing.T) {
	slow.Skip(t)
	starts := map[string]func(*testing.T) *cluster{
		"postgresql": startPostgres,
		"mariadb":    func(t *testing.T) *cluster { return startMySQL(t, control.MariaDB) },
	}
	if *onMySQL {
		starts = map[string]func(*testing.T) *cluster{"mysql": func(t *testing.T) *cluster { return startMySQL(t, control.MySQL) }}
	}
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			c.commit(t, "CREATE TABLE wares (id varchar(20) PRIMARY KEY, n int, price int)", "INSERT INTO wares VALUES ('it''s', 7, 39), ('other', 8, 1)")
			c.grantWhatIsAsked(t)
			t.Run("logins", c.logins)
			t.Run("roles", c.roles)
			t.Run("queries", c.queries)
			t.Run("readings", c.readings)
			t.Run("values", c.values)
			t.Run("signals", c.signals)
			t.Run("reply timer", c.replyTimer)
			t.Run("use", c.use)
			t.Run("lag on all", c.lagOnAll)
			t.Run("pause on one", c.pauseOnOne)
			t.Run("undo past a lost replica", c.undoPastALostReplica)
			if c.engine != control.PostgreSQL {
				c.ofMySQL(t)
			}
		})
	}
}

const priceQuery = "SELECT price, n FROM wares WHERE id = $1 AND $1 <> '$1' -- the application's own\n;"

// grantWhatIsAsked starts from a user without privileges, and runs the very grants that the errors name.
func (c *cluster) grantWhatIsAsked(t *testing.T) {
	c.addUser(t, "drill")
	if c.engine == control.PostgreSQL {
		c.commit(t, "GRANT SELECT ON wares TO drill")
	}
	try := func() error {
		opened, err := drivers.Database(c.config()).Open(c.config())
		if err != nil {
			return err
		}
		defer opened.Close()
		_, err = opened.(driver.QueryCounter).Queries()
		return errors.Join(opened.CanMeasure(), opened.CanDelay(), opened.CanPause(), err)
	}
	var given []string
	for err := try(); err != nil; err = try() {
		first, _, _ := strings.Cut(err.Error(), "\n")
		_, grants, _ := strings.Cut(first, "run: ")
		if !strings.HasPrefix(grants, "GRANT") || slices.Contains(given, grants) {
			t.Fatalf("after %q: %v", given, err)
		}
		given = append(given, grants)
		c.commit(t, strings.Split(grants, "; ")...)
	}
	t.Log(strings.Join(given, "\n"))
	if len(given) < 3 {
		t.Errorf("only these were asked for: %q", given)
	}
}

// nowhere is the DSN with a port on which connections are cut at once.
func nowhere(t *testing.T, dsn string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	u, _ := url.Parse(dsn)
	u.Host = listener.Addr().String()
	return u.String()
}

func (c *cluster) logins(t *testing.T) {
	config := c.config()
	config.Primary = strings.Replace(config.Primary, password, password+"-wrong", 1)
	config.OtherReplicas[0] = nowhere(t, config.OtherReplicas[0])
	_, err := drivers.Database(config).Open(config)
	wantError(t, err, "primary: ", "check the user and the password", "replica.1: ", "that the server is up")
}

func (c *cluster) roles(t *testing.T) {
	can := func(primary, replica string) error {
		return open(t, driver.DatabaseConfig{Primary: primary, Replica: replica}).CanDelay()
	}
	check(t, can(c.primary, c.replicas[1]))
	wantError(t, can(c.primary, c.primary), "database.replica is not a")
	wantError(t, can(c.primary, ""), "both needed")
	wantError(t, can("", c.replicas[0]), "both needed")
	wantError(t, can(c.stranger, c.replicas[0]), "belongs to another")
}

func total(t *testing.T, opened driver.DatabaseClient) (sum float64) {
	t.Helper()
	counts, err := opened.(driver.QueryCounter).Queries()
	check(t, err)
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (c *cluster) queries(t *testing.T) {
	all := c.config()
	primary, first := all.Primary, all.Replica
	// PostgreSQL counts BEGIN and COMMIT too.
	alone := map[bool]float64{true: 4, false: 2}[c.engine == control.PostgreSQL]
	for name, want := range map[string]struct {
		config    driver.DatabaseConfig
		queries   float64
		uncounted string
	}{
		"all":              {all, 7, ""},
		"one left out":     {driver.DatabaseConfig{Primary: primary, Replica: first}, 3, "has 1 replica whose"},
		"one that is idle": {driver.DatabaseConfig{Primary: primary, Replica: first, IdleReplicas: 1}, 3, ""},
		"one named twice":  {driver.DatabaseConfig{Primary: primary, Replica: first, OtherReplicas: []string{first}}, 3, "has 1 replica whose"},
		"only the primary": {driver.DatabaseConfig{Primary: primary}, alone, "idle_replicas: 2"},
		"a primary that cannot be read": {
			with(all, func(c *driver.DatabaseConfig) { c.Primary, c.Lazy = nowhere(t, primary), true }), 6, "the primary's queries cannot be counted",
		},
	} {
		opened := open(t, want.config)
		before := total(t, opened)
		ask(t, c.primary, "SELECT price FROM wares", "BEGIN", "/* app */ update wares SET price = price + 1 WHERE n = 8", "COMMIT")
		ask(t, c.replicas[0], "SELECT 1", "SELECT 1")
		ask(t, c.replicas[1], "SELECT 1", "SELECT 1", "SELECT 1", "SELECT 1")
		queries, uncounted := total(t, opened)-before, opened.(driver.ServerFinder).Coverage().Uncounted
		if queries != want.queries || !strings.Contains(uncounted, want.uncounted) || (uncounted == "") != (want.uncounted == "") {
			t.Errorf("%s: got %v and %q, want %v and %q", name, queries, uncounted, want.queries, want.uncounted)
		}
	}
}

// wantUncounted checks that db_qps shows nothing of what do does, and still shows the query that follows.
func (c *cluster) wantUncounted(t *testing.T, do func()) {
	t.Helper()
	opened := open(t, c.config())
	before := total(t, opened)
	do()
	ask(t, c.primary, "SELECT price, n FROM wares WHERE id = 'a'")
	ask(t, c.replicas[0], "SELECT price, n FROM wares WHERE id = 'a'")
	if counted := total(t, opened) - before; counted != 2 {
		t.Errorf("counted %v queries, want only the application's two", counted)
	}
}

func (c *cluster) rows(t *testing.T, query string) (primary, replica layers.Source) {
	return open(t, with(c.config(), func(c *driver.DatabaseConfig) { c.Value = query })).(driver.RowReader).Rows()
}

func wantValue(t *testing.T, read layers.Source, id, value string) {
	t.Helper()
	if got, err := read(id); err != nil || strings.Join(got.Texts, "") != value || got.Found != (value != "") {
		t.Errorf("%q: got %+v, %v; want %q", id, got, err, value)
	}
}

func (c *cluster) values(t *testing.T) {
	c.wantUncounted(t, func() {
		primary, replica := c.rows(t, priceQuery)
		wantValue(t, primary, "it's", "39")
		wantValue(t, replica, "it's", "39")
		wantValue(t, replica, "x' OR 'a' = 'a", "")
		primary, _ = c.rows(t, "SELECT price FROM wares WHERE n = $1")
		wantValue(t, primary, "7", "39")
		primary, _ = c.rows(t, "SELECT cost FROM wares WHERE n = $1")
		_, err := primary("7")
		wantError(t, err, "cost")
	})
	// These are asked with every privilege.
	refused := []string{"DELETE FROM wares WHERE id = $1", "SELECT price FROM wares WHERE id = $1 FOR UPDATE", "SELECT $1; DROP TABLE wares"}
	for _, query := range refused {
		primary, _ := open(t, driver.DatabaseConfig{Primary: c.primary, Value: query}).(driver.RowReader).Rows()
		if got, err := primary("it's"); err == nil {
			t.Errorf("%s gave %+v", query, got)
		}
	}
	if c.engine == control.PostgreSQL {
		primary, _ := c.rows(t, "SELECT $1::text::int")
		_, err := primary(password)
		wantError(t, err, "SQLSTATE 22P02")
	}
}

func (c *cluster) signals(t *testing.T) {
	session := drivers.Database(c.config()).(driver.SQLReader).NewSession(c.config().Replica)
	defer session.Close()
	c.wantUncounted(t, func() {
		got, err := session.Select([]string{"SELECT count(*) FROM wares;", "SELECT a.n, NULL FROM wares AS a, wares AS b WHERE a.n = 7 UNION ALL SELECT 7, NULL"}, 10*time.Second)
		check(t, err)
		if string(got[0][0][0]) != "2" || len(got[1]) != 2 || string(got[1][0][0]) != "7" || got[1][0][1] != nil {
			t.Errorf("got %q", got)
		}
	})
	if _, err := session.Select([]string{"DROP TABLE wares"}, 10*time.Second); err == nil {
		t.Error("a signal ran a statement that is no query")
	}
}

func (c *cluster) replyTimer(t *testing.T) {
	dial, hosts, err := drivers.ReplyTimer(c.config().Replica, nil)
	check(t, err)
	conn, err := dial(t.Context())
	check(t, err)
	defer conn.Close()
	c.wantUncounted(t, func() {
		for _, size := range []int{0, 100_000} {
			if took, err := conn.Fetch(t.Context(), size); err != nil || took <= 0 || !slices.Equal(hosts, []string{"127.0.0.1"}) {
				t.Errorf("got %v, %v at %q", took, err, hosts)
			}
		}
	})
	sees := func(want ...string) func() bool {
		return func() bool {
			own, others, err := conn.(control.ClientLister).Clients(t.Context())
			return err == nil && own == "127.0.0.1" && slices.Equal(others, want)
		}
	}
	eventually(t, "no other client is listed", sees())
	application := client(t, c.replicas[0])
	defer application.Close()
	check(t, application.Ping())
	eventually(t, "the application is listed", sees("127.0.0.1"))
}

func (c *cluster) use(t *testing.T) {
	set := open(t, c.config()).(control.ReplicaSet)
	first, second := set.Replicas()[0].(control.ReplicaServer), set.Replicas()[1].(control.ReplicaServer)
	activity := func(read func() (control.Activity, error)) control.Activity {
		now, err := read()
		check(t, err)
		return now
	}
	eventually(t, "only cachedrill and replication are connected", func() bool {
		return !activity(set.PrimaryActivity).Connected && !activity(first.Activity).Connected && !activity(second.Activity).Connected
	})
	before := activity(first.Activity)
	ask(t, c.replicas[0], "SELECT * FROM wares")
	eventually(t, "a brief session shows", func() bool { now := activity(first.Activity); return !now.Connected && now.UsedSince(before) })
	if standbys := activity(set.PrimaryActivity).Standbys; standbys != 2 {
		t.Errorf("the primary has %d replicas", standbys)
	}
}

func step(faultType string) fault.Step {
	s := fault.Step{Name: "x", Type: faultType, For: new(30 * time.Second), Recover: 30 * time.Second}
	if faultType == "replica-lag" {
		s.Lag = time.Second
	}
	return s
}

// interrupt runs a step until it is confirmed, calls midway with the undo as the journal has it, and stops the run.
func (c *cluster) interrupt(t *testing.T, s fault.Step, midway func(fault.Undo)) (last results.Step) {
	t.Helper()
	last = faulttest.Run(t, control.System{Replica: open(t, c.config())}, s, midway)
	if !last.Confirmed || !last.Undone {
		t.Fatalf("got %+v", last)
	}
	t.Logf("%+v", last)
	return last
}

// afterAKill is the system as the watchdog and cachedrill undo reach it.
func afterAKill(t *testing.T, config driver.DatabaseConfig) control.System {
	config.Lazy = true
	return control.System{Replica: open(t, config)}
}

func (c *cluster) lagOnAll(t *testing.T) {
	got := c.interrupt(t, step("replica-lag"), func(undo fault.Undo) {
		c.wantStates(t, delayed, delayed)
		// The undo goes to the identified servers, and not to whichever the addresses now lead to.
		swapped := with(c.config(), func(c *driver.DatabaseConfig) { c.Replica, c.OtherReplicas = c.OtherReplicas[0], []string{c.Replica} })
		wantError(t, undo.Apply(afterAKill(t, swapped)), "replica 0: database.replica.0 no longer leads to", "replica 1: ")
		c.wantStates(t, delayed, delayed)
		check(t, c.restart(t.Context(), c.replicas[1]))
		for range 2 {
			check(t, undo.Apply(afterAKill(t, c.config())))
			c.wantStates(t, running, running)
		}
	})
	if got.Asked != "1s of lag on 2 replicas" || !strings.Contains(got.Measured, "of lag on replica 0, ") {
		t.Errorf("got %+v", got)
	}
}

func (c *cluster) pauseOnOne(t *testing.T) {
	s := step("pause-replication")
	s.Replica = new(2)
	_, err := fault.Prepare([]fault.Step{s}, control.System{Replica: open(t, c.config())})
	wantError(t, err, "0.replica: there is no replica 2")
	s.Replica = new(1)
	_, replica := c.rows(t, priceQuery)
	c.interrupt(t, s, func(fault.Undo) {
		c.wantStates(t, running, paused)
		ask(t, c.primary, "UPDATE wares SET price = 40 WHERE n = 7")
		eventually(t, "the first replica has the write", func() bool { return ask(t, c.replicas[0], "SELECT price FROM wares WHERE n = 7") == "40" })
		wantValue(t, replica, "it's", "39")
	})
	c.wantStates(t, running, running)
	c.commit(t)
	wantValue(t, replica, "it's", "40")
}

func (c *cluster) undoPastALostReplica(t *testing.T) {
	c.interrupt(t, step("pause-replication"), func(undo fault.Undo) {
		c.wantStates(t, paused, paused)
		lost := with(c.config(), func(c *driver.DatabaseConfig) { c.Primary, c.Replica = nowhere(t, c.Primary), nowhere(t, c.Replica) })
		wantError(t, undo.Apply(afterAKill(t, lost)), "replica 0: ")
		c.wantStates(t, paused, running)
		byHand, _, _ := strings.Cut(undo.ByHand(), " and on the replica ")
		_, statement, _ := strings.Cut(byHand, "run: ")
		ask(t, c.replicas[0], statement)
		c.wantStates(t, running, running)
	})
}
