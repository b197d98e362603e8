package mysqlctl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// querier runs a statement on one server.
type querier = func(statement string) (dbctl.Table, error)

var globalGrant = regexp.MustCompile(`^GRANT (.+?) ON \*\.\* TO `)

// holds reports whether the user, or one of its active roles, has any of these global privileges.
// Trying would not do: without PROCESS the process list is only shorter, and a try of STOP REPLICA would stop it.
func holds(query querier, privileges ...string) (bool, error) {
	grants, err := query("SHOW GRANTS")
	for _, row := range grants.Rows {
		match := globalGrant.FindStringSubmatch(row[0])
		if match == nil {
			continue
		}
		for granted := range strings.SplitSeq(match[1], ",") {
			granted = strings.TrimSpace(granted)
			if granted == "ALL PRIVILEGES" || slices.Contains(privileges, granted) {
				return true, nil
			}
		}
	}
	return false, err
}

// account is the user as a GRANT must name it, which is by the pattern of hosts that it was created with.
func account(query querier) string {
	current, err := query("SELECT CURRENT_USER()")
	if err != nil || len(current.Rows) == 0 || !strings.Contains(current.Rows[0][0], "@") {
		return "USER"
	}
	name := current.Rows[0][0]
	at := strings.LastIndex(name, "@")
	return quotedText(name[:at]) + "@" + quotedText(name[at+1:])
}

func quotedText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

var accountInRefusal = regexp.MustCompile(`'[^']*'@'[^']*'`)

// deniedAccount is account for a connection that was refused its database.
func deniedAccount(err error) string { return accountInRefusal.FindString(err.Error()) }

// adminPrivilege lets a user stop, start and change a replica.
func adminPrivilege(engine control.Engine) string {
	if engine == control.MariaDB {
		return "REPLICATION SLAVE ADMIN"
	}
	return "REPLICATION_SLAVE_ADMIN"
}

// lacksGrants names every grant that a fault needs, so that one round is enough. With admin, it is one that cachedrill injects itself.
func lacksGrants(on *dbctl.Session, what string, admin bool) error {
	engine := on.Identity().Engine
	privileges := "PROCESS, REPLICATION CLIENT"
	if engine == control.MariaDB {
		privileges = "PROCESS, BINLOG MONITOR, SLAVE MONITOR"
	}
	if admin {
		privileges += ", " + adminPrivilege(engine)
	}
	return fmt.Errorf("user %s may not %s on database.%s; on the primary, run: GRANT %s ON *.* TO %[1]s; GRANT DROP ON %[5]s.* TO %[1]s",
		account(on.Query), what, on.Key, privileges, probeSchema)
}
