package pgctl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// BlocksCommits implements control.ReplicaServer. Only remote_apply waits for a standby to
// apply a commit. The lower levels wait for it to receive one, which a delay or a pause does not hinder.
func (c *Control) BlocksCommits() (why string, err error) {
	if c.primary == nil || c.replica == nil {
		return "", errNeedsBoth
	}
	var list, level, overridden, forSome string
	err = c.primary.row(`SELECT current_setting('synchronous_standby_names'), setting, source IN ('user', 'database user', 'client'),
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
		why = fmt.Sprintf("user %s has a synchronous_commit of its own, which hides whether the primary's is remote_apply", c.primary.role())
	default:
		return "", nil
	}
	names, err := c.standbyNames()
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
func (c *Control) standbyNames() ([]string, error) {
	// primary_conninfo is hidden without pg_read_all_settings. It may hold a password, so only the name is fetched.
	var slot, configured string
	err := c.replica.row(`SELECT current_setting('primary_slot_name', true),
		(SELECT substring(setting FROM 'application_name *= *''?([^'' &]+)') FROM pg_settings WHERE name = 'primary_conninfo')`, &slot, &configured)
	if err != nil {
		return nil, err
	}
	standbys, err := c.primary.rows(`SELECT application_name, slot_name FROM pg_stat_replication
		LEFT JOIN pg_replication_slots ON active_pid = pid AND NOT temporary`)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, standby := range standbys {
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
