package pgctl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

const reloadLimit = 3 * time.Second

// CanDelay checks the servers' roles and the user's privileges.
func (c *Control) CanDelay() error {
	if err := c.canChange(); err != nil {
		return err
	}
	var superuser, grantable, reload, allowed, source string
	err := c.replica.row(`SELECT current_setting('is_superuser')::bool,
		current_setting('server_version_num')::int >= 150000, has_function_privilege('pg_reload_conf()', 'EXECUTE'),
		current_setting('allow_alter_system', true), (SELECT source FROM pg_settings WHERE name = 'recovery_min_apply_delay')`,
		&superuser, &grantable, &reload, &allowed, &source)
	if err != nil {
		return err
	}
	alter := superuser
	if alter != yes && grantable == yes {
		if err := c.replica.row("SELECT has_parameter_privilege('recovery_min_apply_delay', 'ALTER SYSTEM')", &alter); err != nil {
			return err
		}
	}
	switch role := c.replica.role(); {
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
			"GRANT ALTER SYSTEM ON PARAMETER recovery_min_apply_delay TO %[1]s; GRANT EXECUTE ON FUNCTION pg_reload_conf() TO %[1]s", role)
	default:
		return nil
	}
}

// Delay reads recovery_min_apply_delay, and whether ALTER SYSTEM set it.
func (c *Control) Delay() (control.Delay, error) {
	delay, originKnown, err := c.readDelay()
	if err == nil && !originKnown {
		err = fmt.Errorf("user %s cannot see which file sets recovery_min_apply_delay, so it could not be restored exactly; "+
			"on the primary, run: GRANT pg_read_all_settings TO %[1]s", c.replica.role())
	}
	return delay, err
}

func (c *Control) readDelay() (delay control.Delay, originKnown bool, err error) {
	if c.replica == nil {
		return delay, false, errNeedsBoth
	}
	var setting, source, file string
	err = c.replica.row("SELECT setting, source, sourcefile FROM pg_settings WHERE name = 'recovery_min_apply_delay'", &setting, &source, &file)
	if err != nil {
		return delay, false, err
	}
	milliseconds, err := strconv.Atoi(setting)
	delay = control.Delay{Length: time.Duration(milliseconds) * time.Millisecond, Override: strings.HasSuffix(file, "postgresql.auto.conf")}
	return delay, source != "configuration file" || file != "", err
}

// SetDelay changes recovery_min_apply_delay, and waits until the replica has reloaded it.
func (c *Control) SetDelay(delay control.Delay) error {
	if c.replica == nil {
		return errNeedsBoth
	}
	change := "ALTER SYSTEM RESET recovery_min_apply_delay"
	if delay.Override {
		change = fmt.Sprintf("ALTER SYSTEM SET recovery_min_apply_delay = '%dms'", delay.Length.Milliseconds())
	}
	switch _, err := c.replica.rows(change); {
	case refused(err) && c.needsNoChange(delay):
		return nil
	case refused(err):
		return fmt.Errorf("the replica refused ALTER SYSTEM: %w; check that it can write postgresql.auto.conf, or give the step run and undo", err)
	case err != nil:
		return err
	}
	return c.reloadUntil(func() (bool, error) { return c.hasDelay(delay) })
}

// needsNoChange serves the undo of a fault that was refused, as by a read-only postgresql.auto.conf.
// The setting in force is not enough: the file could hold a delay that was never loaded.
func (c *Control) needsNoChange(delay control.Delay) bool {
	const loadedSQL = "SELECT pg_conf_load_time()"
	var before, after string
	if has, err := c.hasDelay(delay); err != nil || !has || c.replica.row(loadedSQL, &before) != nil {
		return false
	}
	err := c.reloadUntil(func() (bool, error) {
		err := c.replica.row(loadedSQL, &after)
		return after != before, err
	})
	if err != nil {
		return false
	}
	has, err := c.hasDelay(delay)
	return err == nil && has
}

func (c *Control) hasDelay(delay control.Delay) (bool, error) {
	now, originKnown, err := c.readDelay()
	sameLength := now.Length.Milliseconds() == delay.Length.Milliseconds()
	if !originKnown {
		return sameLength, err
	}
	return now.Override == delay.Override && (sameLength || !delay.Override), err
}

// reloadUntil polls, because pg_reload_conf only sends a signal.
func (c *Control) reloadUntil(done func() (bool, error)) error {
	if _, err := c.replica.rows("SELECT pg_reload_conf()"); err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < reloadLimit; time.Sleep(2 * time.Millisecond) {
		if reloaded, err := done(); err != nil || reloaded {
			return err
		}
	}
	return errors.New("the replica did not reload recovery_min_apply_delay; look in its log for an error in a configuration file")
}
