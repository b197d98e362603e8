package pgctl

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestEveryServerCounts(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	p, err := servers.StartPostgres(t.Context())
	check(t, err)
	defer p.Close()
	run(t, p.PrimaryDSN, "CREATE TABLE prices (cents int)", "CREATE USER watcher PASSWORD 'x' IN ROLE pg_read_all_stats", "CREATE USER blind PASSWORD 'x'")
	second, err := p.AddStandby(t.Context(), "second")
	check(t, err)
	check(t, p.WaitForReplay(t.Context()))
	primary, first := as("watcher", "x", p.PrimaryDSN), p.ReplicaDSN

	for name, c := range map[string]struct {
		config    driver.DatabaseConfig
		queries   float64
		uncounted string
	}{
		"all":              {driver.DatabaseConfig{Primary: primary, Replica: first, OtherReplicas: []string{second}}, 7, ""},
		"one left out":     {driver.DatabaseConfig{Primary: primary, Replica: first}, 3, "has 1 replica whose"},
		"one that is idle": {driver.DatabaseConfig{Primary: primary, Replica: first, IdleReplicas: 1}, 3, ""},
		"one named twice":  {driver.DatabaseConfig{Primary: primary, Replica: first, OtherReplicas: []string{first}}, 3, "has 1 replica whose"},
		"only the primary": {driver.DatabaseConfig{Primary: primary}, 4, "idle_replicas: 2"},
		"a primary that may not be read": {
			driver.DatabaseConfig{Primary: as("blind", "x", p.PrimaryDSN), Replica: first, OtherReplicas: []string{second}}, 6, "GRANT pg_read_all_stats",
		},
	} {
		control, err := Open(c.config)
		check(t, err)
		before := total(t, control)
		run(t, p.PrimaryDSN, "SELECT cents FROM prices", "BEGIN", "/* app */ update prices SET cents = 1", "COMMIT")
		run(t, first, "SELECT 1", "SELECT 1")
		run(t, second, "SELECT 1", "SELECT 1", "SELECT 1", "SELECT 1")
		queries, uncounted := total(t, control)-before, control.Coverage().Uncounted
		if queries != c.queries || !strings.Contains(uncounted, c.uncounted) || (uncounted == "") != (c.uncounted == "") {
			t.Errorf("%s: got %v and %q, want %v and %q", name, queries, uncounted, c.queries, c.uncounted)
		}
		check(t, control.Close())
	}
}
