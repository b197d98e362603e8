package mysqlctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// Replay implements control.ReplicaServer.
func (r *replica) Replay() (control.Replay, error) {
	// Between a STOP and its START, the replica would pass for paused.
	r.changing.Lock()
	defer r.changing.Unlock()
	c, err := r.channel()
	if errors.Is(err, errNoChannel) {
		return control.Replay{Promoted: true}, nil
	}
	return control.Replay{Paused: !c.running.Applier, Delay: control.Delay{Length: c.delay}}, err
}

func (r *replica) Delay() (control.Delay, error) {
	replay, err := r.Replay()
	return replay.Delay, err
}

func (r *replica) Paused() (bool, error) {
	replay, err := r.Replay()
	return replay.Paused, err
}

// SetPaused leaves the receiver running, so that the replica has every commit and loses no relay log.
// One that was promoted meanwhile has nothing to resume.
func (r *replica) SetPaused(paused bool) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	c, err := r.channel()
	switch {
	case errors.Is(err, errNoChannel) && !paused:
		return nil
	case err != nil:
		return err
	case !paused:
		return r.start(c, control.Threads{Applier: true})
	}
	if err := r.Replica.Exec(r.Identity().ThreadsSQL("STOP", control.Threads{Applier: true})); err != nil {
		return err
	}
	c, err = r.channel()
	if err == nil && c.running.Applier {
		return errors.New("the replica accepted the call, but its SQL thread still runs; find what else starts it")
	}
	return err
}

// SetDelay stops the threads that it must, and starts those again. One that it finds stopped, as by a pause, stays so.
func (r *replica) SetDelay(delay control.Delay) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	c, err := r.channel()
	switch {
	case errors.Is(err, errNoChannel) && delay.Length == 0:
		return nil
	case err != nil:
		return err
	case c.delay == delay.Length:
		return r.restart(delay)
	}
	id := r.Identity()
	stop := id.StoppedForDelay()
	if stop.Receiver || !c.running.Receiver {
		err = r.checkRefetch(c, "changing the delay", "try again once it has applied them")
	}
	if err == nil {
		r.toRestart.Receiver = r.toRestart.Receiver || stop.Receiver && c.running.Receiver
		r.toRestart.Applier = r.toRestart.Applier || c.running.Applier
		err = r.Replica.Exec(id.ThreadsSQL("STOP", stop))
	}
	if err == nil {
		err = r.Replica.Exec(id.DelaySQL(delay))
	}
	// The threads start again even if the change failed.
	return cmp.Or(err, r.restart(delay))
}

// restart starts the threads that are owed, and reads the delay back.
func (r *replica) restart(want control.Delay) error {
	c, err := r.channel()
	if err == nil {
		err = r.start(c, r.toRestart)
	}
	if err != nil {
		return err
	}
	r.toRestart = control.Threads{}
	if c.delay != want.Length {
		return fmt.Errorf("the replica accepted the call, but its delay is %s; find what else sets it", c.delay)
	}
	return nil
}

// selectsOnConnect is how many statements a MariaDB replica's receiver runs on the primary as it starts.
const selectsOnConnect = 3

// start starts those of the threads that do not run, and reads that back.
func (r *replica) start(c channel, threads control.Threads) error {
	stopped := func(c channel) control.Threads {
		return control.Threads{Receiver: threads.Receiver && !c.running.Receiver, Applier: threads.Applier && !c.running.Applier}
	}
	if stopped(c) == (control.Threads{}) {
		return nil
	}
	if c.startsAfresh && c.running == (control.Threads{}) {
		err := r.checkRefetch(c, "starting a thread while both are stopped",
			"try again once the primary has them, or apply them by hand after CHANGE MASTER TO MASTER_USE_GTID = no with the replica's RELAY_LOG_FILE and RELAY_LOG_POS")
		if err != nil {
			return err
		}
	}
	if stopped(c).Receiver && r.Identity().Engine == control.MariaDB {
		footprintOn(r.Primary.Identity()).selects.Add(selectsOnConnect)
	}
	if err := r.Replica.Exec(r.Identity().ThreadsSQL("START", stopped(c))); err != nil {
		return err
	}
	started, err := dbctl.Await(func() (bool, error) {
		c, err := r.channel()
		return stopped(c) == control.Threads{}, err
	})
	if err == nil && !started {
		return errors.New("the replica's threads did not start; look for the last error in its replica status")
	}
	return err
}

// checkRefetch comes before an action that discards the relay log. The replica then
// asks the primary again for what it had not applied. If the primary is gone or has purged that, it would be lost.
func (r *replica) checkRefetch(c channel, action, remedy string) error {
	if c.applied.reaches(c.received) {
		return nil
	}
	risk := action + " discards the replica's relay log, which holds commits that it has not applied"
	follows, err := c.follows(r.Primary)
	var logs dbctl.Table
	if err == nil {
		logs, err = r.Primary.Query("SHOW BINARY LOGS")
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s, and the primary cannot be asked for them (%w); %s", risk, err, remedy)
	case !follows || !slices.ContainsFunc(logs.Rows, func(log []string) bool { return log[0] == c.applied.file }):
		return fmt.Errorf("%s, and database.primary no longer has them; %s", risk, remedy)
	default:
		return nil
	}
}

// BlocksCommits implements control.ReplicaServer. A semi-synchronous commit waits for a replica
// to receive it, not to apply it. So it is held up only if the fault also stops the receiver.
func (r *replica) BlocksCommits(hold control.Hold) (why string, err error) {
	for _, s := range []*dbctl.Session{r.Primary, r.Replica} {
		names := []string{"Rpl_semi_sync_slave_status", "Rpl_semi_sync_replica_status"}
		if s == r.Primary {
			names = []string{"Rpl_semi_sync_master_status", "Rpl_semi_sync_source_status"}
		}
		status, err := globalStatus(s, names...)
		if err != nil || status[names[0]] != "ON" && status[names[1]] != "ON" {
			return "", err
		}
	}
	if hold == control.ByDelay && r.Identity().StoppedForDelay().Receiver {
		return "the replica is semi-synchronous, and MariaDB must disconnect it to change its delay", nil
	}
	limit, err := variable(r.Replica, "relay_log_space_limit")
	if number(limit) > 0 {
		return "the replica is semi-synchronous, and stops receiving once it is relay_log_space_limit behind", nil
	}
	return "", err
}
