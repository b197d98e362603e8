package pgctl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// CanDelay checks the servers' roles and the user's privileges.
func (r replica) CanDelay() error {
	if err := r.canChange(); err != nil {
		return err
	}
	var superuser, grantable, reload, allowed, source string
	err := r.Replica.Row(`SELECT current_setting('is_superuser')::bool,
		current_setting('server_version_num')::int >= 150000, has_function_privilege('pg_reload_conf()', 'EXECUTE'),
		current_setting('allow_alter_system', true), (SELECT source FROM pg_settings WHERE name = 'recovery_min_apply_delay')`,
		&superuser, &grantable, &reload, &allowed, &source)
	if err != nil {
		return err
	}
	alter := superuser
	if alter != yes && grantable == yes {
		if err := r.Replica.Row("SELECT has_parameter_privilege('recovery_min_apply_delay', 'ALTER SYSTEM')", &alter); err != nil {
			return err
		}
	}
	switch {
	case source == "":
		return errors.New("the replica has no recovery_min_apply_delay setting; use PostgreSQL 12 or later")
	case allowed == "off":
		return errors.New("the replica refuses ALTER SYSTEM; set allow_alter_system = on there")
	case source == "command line":
		return errors.New("recovery_min_apply_delay is fixed on the replica's command line; move it to postgresql.conf")
	case alter != yes && grantable != yes:
		return errors.New("before PostgreSQL 15 only a superuser may ALTER SYSTEM; connect to the replica as one")
	case alter != yes || reload != yes:
		return fmt.Errorf("user %s may not change the replica's settings; on the primary, run: "+
			"GRANT ALTER SYSTEM ON PARAMETER recovery_min_apply_delay TO %[1]s; GRANT EXECUTE ON FUNCTION pg_reload_conf() TO %[1]s", role(r.Replica))
	case superuser == yes:
		return r.refusePendingEdits()
	default:
		return nil
	}
}

// refusePendingEdits keeps the fault's reload from putting someone's unfinished edit in force, which no undo would take back.
// PostgreSQL shows its files only to a superuser.
func (r replica) refusePendingEdits() error {
	var edited string
	err := r.Replica.Row(`SELECT min(file) FROM (
		SELECT setting FROM pg_settings WHERE name IN ('config_file', 'hba_file', 'ident_file')
		UNION SELECT sourcefile FROM pg_file_settings UNION SELECT sourcefile FROM pg_settings) AS files (file)
		WHERE (pg_stat_file(file, true)).modification > pg_conf_load_time()`, &edited)
	if err != nil || edited == "" {
		return err
	}
	return fmt.Errorf("%s was edited after the replica last loaded it, and the fault would put that edit in force; "+
		"finish it or take it back, and then run SELECT pg_reload_conf() on the replica", edited)
}

// Delay reads recovery_min_apply_delay, and whether ALTER SYSTEM set it.
func (r replica) Delay() (control.Delay, error) {
	delay, originKnown, err := r.readDelay()
	if err == nil && !originKnown {
		err = fmt.Errorf("user %s cannot see which file sets recovery_min_apply_delay, so it could not be restored exactly; "+
			"on the primary, run: GRANT pg_read_all_settings TO %[1]s", role(r.Replica))
	}
	return delay, err
}

func (r replica) readDelay() (delay control.Delay, originKnown bool, err error) {
	var setting, source, file string
	err = r.Replica.Row("SELECT setting, source, sourcefile FROM pg_settings WHERE name = 'recovery_min_apply_delay'", &setting, &source, &file)
	if err != nil {
		return delay, false, err
	}
	milliseconds, err := strconv.Atoi(setting)
	delay = control.Delay{Length: time.Duration(milliseconds) * time.Millisecond, Override: strings.HasSuffix(file, "postgresql.auto.conf")}
	return delay, source != "configuration file" || file != "", err
}

// SetDelay changes recovery_min_apply_delay, and waits until the replica has reloaded it.
func (r replica) SetDelay(delay control.Delay) error {
	switch err := r.Replica.Exec(r.Identity().DelaySQL(delay)); {
	case refused(err) && r.needsNoChange(delay):
		return nil
	case refused(err):
		return fmt.Errorf("the replica refused ALTER SYSTEM: %w; check that it can write postgresql.auto.conf, or give the step run and undo", err)
	case err != nil:
		return err
	}
	return r.reloadUntil(func() (bool, error) { return r.hasDelay(delay) })
}

// needsNoChange lets an undo succeed when the fault itself was refused, as by a read-only postgresql.auto.conf.
// The setting in force is not enough: the file could hold a delay that was never loaded.
func (r replica) needsNoChange(delay control.Delay) bool {
	const loadedSQL = "SELECT pg_conf_load_time()"
	var before, after string
	if has, err := r.hasDelay(delay); err != nil || !has || r.Replica.Row(loadedSQL, &before) != nil {
		return false
	}
	err := r.reloadUntil(func() (bool, error) {
		err := r.Replica.Row(loadedSQL, &after)
		return after != before, err
	})
	if err != nil {
		return false
	}
	has, err := r.hasDelay(delay)
	return err == nil && has
}

func (r replica) hasDelay(delay control.Delay) (bool, error) {
	now, originKnown, err := r.readDelay()
	sameLength := now.Length.Milliseconds() == delay.Length.Milliseconds()
	if !originKnown {
		return sameLength, err
	}
	return now.Override == delay.Override && (sameLength || !delay.Override), err
}

// reloadUntil polls, because pg_reload_conf only sends a signal.
func (r replica) reloadUntil(done func() (bool, error)) error {
	if err := r.Replica.Exec("SELECT pg_reload_conf()"); err != nil {
		return err
	}
	if reloaded, err := dbctl.Await(done); reloaded || err != nil {
		return err
	}
	return errors.New("the replica did not reload recovery_min_apply_delay; look in its log for an error in a configuration file")
}

// Replay implements control.ReplicaServer.
func (r replica) Replay() (control.Replay, error) {
	delay, _, err := r.readDelay()
	if err != nil {
		return control.Replay{}, err
	}
	var standby, paused string
	err = r.Replica.Row("SELECT pg_is_in_recovery(), CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() ELSE false END", &standby, &paused)
	return control.Replay{Promoted: standby != yes, Paused: paused == yes, Delay: delay}, err
}

// CanPause checks the privileges for SetPaused and Lag.
func (r replica) CanPause() error {
	if err := r.canChange(); err != nil {
		return err
	}
	var permitted string
	err := r.Replica.Row(`SELECT has_function_privilege('pg_wal_replay_pause()', 'EXECUTE')
		AND has_function_privilege('pg_wal_replay_resume()', 'EXECUTE')`, &permitted)
	if err != nil || permitted == yes {
		return err
	}
	return fmt.Errorf("user %s may not pause and resume it; on the primary, run: "+
		"GRANT EXECUTE ON FUNCTION pg_wal_replay_pause(), pg_wal_replay_resume() TO %[1]s", role(r.Replica))
}

// Paused reports whether the replica has been asked to stop applying commits.
func (r replica) Paused() (bool, error) {
	var paused string
	err := r.Replica.Row("SELECT CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() ELSE false END", &paused)
	return paused == yes, err
}

// SetPaused pauses or resumes the replica, and reads that back. One that was promoted meanwhile has nothing to resume.
func (r replica) SetPaused(paused bool) error {
	change := "SELECT pg_wal_replay_resume() WHERE pg_is_in_recovery()"
	if paused {
		change = "SELECT pg_wal_replay_pause()"
	}
	if err := r.Replica.Exec(change); err != nil {
		return err
	}
	now, err := r.Paused()
	if err == nil && now != paused {
		return fmt.Errorf("the replica accepted the call, but pg_is_wal_replay_paused() is %t; find what else pauses or resumes it", now)
	}
	return err
}

// BlocksCommits implements control.ReplicaServer. Only remote_apply waits for a standby to
// apply a commit. The lower levels wait for it to receive one, which a delay or a pause does not hinder.
func (r replica) BlocksCommits(control.Hold) (why string, err error) {
	var list, level, overridden, forSome string
	err = r.Primary.Row(`SELECT current_setting('synchronous_standby_names'), setting, source IN ('user', 'database user', 'client'),
		EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) AS entry WHERE lower(entry) = 'synchronous_commit=remote_apply')
		FROM pg_settings WHERE name = 'synchronous_commit'`, &list, &level, &overridden, &forSome)
	switch {
	case err != nil || list == "":
		return "", err
	case level == "remote_apply":
		why = "the primary has synchronous_commit = remote_apply"
	case forSome == yes:
		why = "a role or database has synchronous_commit = remote_apply"
	case overridden == yes:
		why = fmt.Sprintf("user %s has a synchronous_commit of its own, which hides whether the primary's is remote_apply", role(r.Primary))
	default:
		return "", nil
	}
	names, err := r.standbyNames()
	if err != nil {
		return "", err
	}
	listed := slices.IndexFunc(names, func(name string) bool { return listsStandby(list, name) })
	switch {
	case listed < 0:
		return "", nil
	case len(names) > 1:
		return fmt.Sprintf("%s, and synchronous_standby_names takes in %q, which cannot be told from this replica", why, names[listed]), nil
	default:
		return fmt.Sprintf("%s, and synchronous_standby_names takes in this replica, as %q", why, names[listed]), nil
	}
}

// standbyNames lists the names by which the primary may know the replica. It is
// empty for one that streams from another replica, and so is never synchronous.
func (r replica) standbyNames() ([]string, error) {
	// primary_conninfo is hidden without pg_read_all_settings. It may hold a password, so only the name is fetched.
	var slot, configured string
	err := r.Replica.Row(`SELECT current_setting('primary_slot_name', true),
		(SELECT substring(setting FROM 'application_name *= *''?([^'' &]+)') FROM pg_settings WHERE name = 'primary_conninfo')`, &slot, &configured)
	if err != nil {
		return nil, err
	}
	standbys, err := r.Primary.Query(`SELECT application_name, slot_name FROM pg_stat_replication
		LEFT JOIN pg_replication_slots ON active_pid = pid AND NOT temporary`)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, standby := range standbys.Rows {
		if standby[1] == slot {
			names = append(names, standby[0])
		}
	}
	if configured != "" && slices.Contains(names, configured) {
		return []string{configured}, nil
	}
	return names, nil
}

var (
	standbyCount = regexp.MustCompile(`(?i)^\s*(first|any)?\s*\d+\s*\(`)
	standbyName  = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()"]+`)
)

// listsStandby reads a value of synchronous_standby_names. A place anywhere in it
// counts, since a standby further down takes over when one before it is lost.
func listsStandby(list, name string) bool {
	return slices.ContainsFunc(standbyName.FindAllString(standbyCount.ReplaceAllString(list, ""), -1), func(entry string) bool {
		if entry[0] == '"' {
			entry = strings.ReplaceAll(entry[1:len(entry)-1], `""`, `"`)
		}
		return entry == "*" || strings.EqualFold(entry, name)
	})
}
