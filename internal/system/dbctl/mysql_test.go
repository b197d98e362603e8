package dbctl_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var (
	bothThreads = control.Threads{Receiver: true, Applier: true}
	oneSecond   = control.Delay{Length: time.Second}
	anHour      = control.Delay{Length: time.Hour}
)

// ofMySQL is the part of the contract that only MySQL and MariaDB have.
func (c *cluster) ofMySQL(t *testing.T) {
	c.commit(t, "CREATE TABLE stock (n int)")
	t.Run("whole seconds", c.wholeSeconds)
	t.Run("a table that may not be read", c.deniedTable)
	t.Run("settings stay", c.settingsStay)
	t.Run("a pause outlasts a delay", c.pauseOutlastsDelay)
	t.Run("a kill between STOP and START", c.killMidway)
	t.Run("a relay log that is the only copy", c.onlyCopy)
	t.Run("a paused relay log that is the only copy", c.onlyCopyInAPause)
	t.Run("semi-sync", c.semiSync)
	t.Run("several sources", c.severalSources)
}

func (c *cluster) prepare(t *testing.T, s fault.Step) error {
	_, err := fault.Prepare([]fault.Step{s}, control.System{Replica: open(t, c.config())})
	return err
}

func (c *cluster) wholeSeconds(t *testing.T) {
	s := step("replica-lag")
	s.Lag = 1200 * time.Millisecond
	wantError(t, c.prepare(t, s), "0.lag: ", "whole seconds; write lag: 2s")
	s.Lag, s.For = 2*time.Second, new(4*time.Second)
	wantError(t, c.prepare(t, s), "0.for: ", "can take 4s to show")
	s.For = new(5 * time.Second)
	check(t, c.prepare(t, s))
}

func (c *cluster) deniedTable(t *testing.T) {
	c.addUser(t, "reader")
	c.commit(t, "GRANT SELECT ON stock TO reader")
	read := func() error {
		primary, _ := open(t, driver.DatabaseConfig{Primary: as("reader", c.primary), Value: priceQuery}).(driver.RowReader).Rows()
		_, err := primary("a")
		return err
	}
	wantError(t, read(), "run: GRANT SELECT ON `shop`.`wares` TO 'reader'@'%'")
	_, grant, _ := strings.Cut(read().Error(), "run: ")
	c.commit(t, grant)
	check(t, read())

	blind := open(t, driver.DatabaseConfig{Primary: as("reader", c.primary)})
	total(t, blind)
	if uncounted := blind.(driver.ServerFinder).Coverage().Uncounted; !strings.Contains(uncounted, "GRANT PROCESS") {
		t.Errorf("a user who sees no replica got %q", uncounted)
	}
}

// settingsStay tries a replica that follows by GTID and one that follows by position, with a commit waiting in the relay log.
func (c *cluster) settingsStay(t *testing.T) {
	changes := []string{"CHANGE MASTER TO MASTER_USE_GTID = no", "CHANGE MASTER TO MASTER_USE_GTID = slave_pos"}
	if c.engine == control.MySQL {
		changes = []string{"CHANGE REPLICATION SOURCE TO SOURCE_AUTO_POSITION = 0", "CHANGE REPLICATION SOURCE TO SOURCE_AUTO_POSITION = 1"}
	}
	settings := func() string {
		status := c.status(t, 0, "")
		return fmt.Sprint(status["Using_Gtid"], status["Auto_Position"], status["Source_SSL_Allowed"], status["Connect_Retry"], c.state(t, 0))
	}
	for i, change := range changes {
		ask(t, c.replicas[0], c.on(0).ThreadsSQL("STOP", bothThreads), change, c.on(0).ThreadsSQL("START", bothThreads))
		c.commit(t, "DELETE FROM stock", "INSERT INTO stock VALUES (0)")
		before, replica := settings(), open(t, c.config())
		check(t, replica.CanDelay())
		c.wantUncounted(t, func() {
			check(t, replica.SetDelay(anHour))
			ask(t, c.primary, "INSERT INTO stock VALUES (1)")
			check(t, replica.CanMeasure()) // which waits until the replica has received that
			check(t, replica.SetDelay(control.Delay{}))
			c.commit(t)
		})
		if rows := ask(t, c.replicas[0], "SELECT count(*) FROM stock"); rows != "2" || settings() != before {
			t.Errorf("%d: got %s rows and %s, after %s", i, rows, settings(), before)
		}
	}
}

func (c *cluster) pauseOutlastsDelay(t *testing.T) {
	replica := open(t, c.config())
	check(t, replica.SetDelay(oneSecond))
	check(t, replica.SetPaused(true))
	ask(t, c.primary, "INSERT INTO stock VALUES (2)")
	check(t, replica.SetDelay(control.Delay{}))
	c.wantStates(t, paused)
	check(t, replica.SetPaused(false))
	c.wantStates(t, running)
	c.commit(t)
}

func (c *cluster) killMidway(t *testing.T) {
	id := c.on(1)
	for _, delay := range []control.Delay{{}, oneSecond} {
		opened := open(t, c.config()).(control.ReplicaSet).Replicas()[1]
		check(t, opened.CanDelay())
		ask(t, c.replicas[1], id.ThreadsSQL("STOP", id.StoppedForDelay()), id.DelaySQL(delay))
		replica := afterAKill(t, c.config()).Replica.(control.ReplicaSet).Replicas()[1]
		replica.(control.ReplicaServer).Pin(opened.(control.ReplicaServer).Identity())
		check(t, replica.SetDelay(control.Delay{}))
		c.wantStates(t, running, running)
	}
	ask(t, c.replicas[1], id.DelayByHand(oneSecond))
	c.wantStates(t, running, delayed)
	ask(t, c.replicas[1], id.DelayByHand(control.Delay{}))
	c.commit(t)
}

// onlyCopy loses the primary while a delayed replica has yet to apply a commit.
func (c *cluster) onlyCopy(t *testing.T) {
	replica := open(t, c.config())
	check(t, replica.SetDelay(anHour))
	ask(t, c.primary, "INSERT INTO stock VALUES (3)")
	check(t, replica.CanMeasure())
	ask(t, c.replicas[0], c.on(0).ThreadsSQL("STOP", control.Threads{Receiver: true}))
	undo := func(primary string) error {
		other := afterAKill(t, with(c.config(), func(c *driver.DatabaseConfig) { c.Primary = primary })).Replica
		other.(control.ReplicaServer).Pin(replica.(control.ReplicaServer).Identity())
		return other.SetDelay(control.Delay{})
	}
	wantError(t, undo(nowhere(t, c.config().Primary)), "discards the replica's relay log")
	c.wantStates(t, "running, delay 3600")
	check(t, undo(c.config().Primary))
	c.commit(t)
	if rows := ask(t, c.replicas[0], "SELECT count(*) FROM stock WHERE n = 3"); rows != "1" {
		t.Errorf("the replica has the commit %s times", rows)
	}
}

// onlyCopyInAPause loses the primary during a pause, and stops the receiver as a failover would.
func (c *cluster) onlyCopyInAPause(t *testing.T) {
	replica, receiver := open(t, c.config()), control.Threads{Receiver: true}
	check(t, replica.SetPaused(true))
	ask(t, c.primary, "INSERT INTO stock VALUES (4)")
	check(t, replica.CanMeasure())
	ask(t, c.replicas[0], c.on(0).ThreadsSQL("STOP", receiver))
	received := func() string { return c.status(t, 0, "")["Read_Source_Log_Pos"] }
	before := received()
	orphan := afterAKill(t, with(c.config(), func(config *driver.DatabaseConfig) { config.Primary = nowhere(t, config.Primary) })).Replica
	orphan.(control.ReplicaServer).Pin(replica.(control.ReplicaServer).Identity())
	err := orphan.SetPaused(false)
	if received() != before {
		t.Errorf("the relay log ended at %s, and now at %s", before, received())
	}
	if c.engine == control.MariaDB {
		wantError(t, err, "discards the replica's relay log")
		err = replica.SetPaused(false)
	}
	check(t, err)
	ask(t, c.replicas[0], c.on(0).ThreadsSQL("START", receiver))
	c.commit(t)
	if rows := ask(t, c.replicas[0], "SELECT count(*) FROM stock WHERE n = 4"); rows != "1" {
		t.Errorf("the replica has the commit %s times", rows)
	}
}

func (c *cluster) semiSync(t *testing.T) {
	source, replica := "master", "slave"
	if c.engine == control.MySQL {
		source, replica = "source", "replica"
	}
	receiver := control.Threads{Receiver: true}
	ask(t, c.primary, "SET GLOBAL rpl_semi_sync_"+source+"_enabled = 1, GLOBAL rpl_semi_sync_"+source+"_timeout = 20000")
	defer ask(t, c.primary, "SET GLOBAL rpl_semi_sync_"+source+"_enabled = 0")
	ask(t, c.replicas[1], "SET GLOBAL rpl_semi_sync_"+replica+"_enabled = 1", c.on(1).ThreadsSQL("STOP", receiver), c.on(1).ThreadsSQL("START", receiver))
	semiSync := func(status string) string {
		return records(t, c.primary, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_"+source+"_"+status+"'")[0]["Value"]
	}
	eventually(t, "the replica is semi-synchronous", func() bool { return semiSync("clients") == "1" })

	lag := step("replica-lag")
	if c.engine == control.MariaDB {
		wantError(t, c.prepare(t, lag), "0.blocks_commits: ", "semi-synchronous")
		lag.Replica = new(0)
	}
	check(t, c.prepare(t, lag))
	// A pause is allowed, because no commit waits for it.
	check(t, c.prepare(t, step("pause-replication")))
	second := open(t, c.config()).(control.ReplicaSet).Replicas()[1]
	check(t, second.SetPaused(true))
	ask(t, c.primary, "INSERT INTO stock VALUES (4)")
	check(t, second.SetPaused(false))
	if timeouts := semiSync("no_times"); timeouts != "0" {
		t.Errorf("%s commits waited in vain", timeouts)
	}
}

func (c *cluster) severalSources(t *testing.T) {
	// Each source needs a server_id of its own, and on MariaDB a domain.
	ask(t, c.stranger, "SET GLOBAL server_id = 9")
	if c.engine == control.MariaDB {
		ask(t, c.stranger, "SET GLOBAL gtid_domain_id = 9", "RESET MASTER")
		ask(t, c.replicas[1], "CHANGE MASTER 'archive' TO MASTER_HOST = '127.0.0.1', MASTER_USE_GTID = no")
	}
	check(t, c.follow(t.Context(), c.replicas[1], c.stranger, "archive"))
	archive := func() string {
		status := c.status(t, 1, "archive")
		return status["Replica_IO_Running"] + " " + status["Replica_SQL_Running"] + " " + status["SQL_Delay"]
	}
	eventually(t, "the other channel runs", func() bool { return archive() == "Yes Yes 0" })
	replica := open(t, c.config()).(control.ReplicaSet).Replicas()[1]
	check(t, replica.CanDelay())
	check(t, replica.SetDelay(oneSecond))
	check(t, replica.SetPaused(true))
	c.wantStates(t, running, "paused, delay 1")
	if archive() != "Yes Yes 0" {
		t.Errorf("the other channel is now %s", archive())
	}
}
