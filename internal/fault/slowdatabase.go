package fault

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	maxQueryTime = 10 * time.Second
	// databaseSpeed is the part that a change of query time holds.
	databaseSpeed = "the database's speed"
)

var slowDatabaseKind = kind{
	name:        "slow-database",
	needs:       Resources{Shop: true},
	effects:     MayOverload,
	withoutShop: "use network with latency in front of your database instead",
	undo:        savedAs[resetQueryTime]("restore_query_time"),
	fill:        func(s *Step, _ string) { s.QueryTime = cmp.Or(s.QueryTime, 200*time.Millisecond) },
	validate: func(s Step, length time.Duration) error {
		switch {
		case s.QueryTime == 0:
			return problem.At("query_time", "the step does not say how long a query takes; give a time such as query_time: 200ms")
		case s.QueryTime < minLag || s.QueryTime > maxQueryTime:
			return problem.At("query_time", "%s is out of range; use 10ms to 10s", units.Duration(s.QueryTime))
		case length <= 3*s.QueryTime:
			return problem.At("for", "queries of %s cannot be confirmed in %s; make the step over three times as long as a query",
				units.Duration(s.QueryTime), units.Duration(length))
		default:
			return nil
		}
	},
	prepare: func(s Step, system control.System) (fault, error) {
		d := &slowDatabase{database: system.ShopDatabase, queryTime: s.QueryTime, usual: system.ShopDatabase.QueryTime()}
		if !d.standsOutFrom(d.usual) {
			return nil, problem.At("query_time", "a query takes %s already; ask for at least half as much again", units.Duration(d.usual))
		}
		return d, nil
	},
}

// slowDatabase makes each of the shop's queries hold its connection for longer.
type slowDatabase struct {
	database         control.ShopDatabase
	queryTime, usual time.Duration
	baseline         time.Duration
}

func (d *slowDatabase) parts() []string         { return []string{databaseSpeed} }
func (d *slowDatabase) asked() string           { return queryText(d.queryTime) }
func (d *slowDatabase) leadTime() time.Duration { return defaultLeadTime + d.usual }

func queryText(took time.Duration) string { return units.Duration(took) + " a query" }

func (d *slowDatabase) standsOutFrom(baseline time.Duration) bool { return 4*baseline < 3*d.queryTime }

func (d *slowDatabase) arm() (_ undoAction, err error) {
	previous := d.database.QueryTime()
	d.baseline, err = minReading(d.database.TimeQuery)
	if err != nil {
		return nil, fmt.Errorf("cannot time a query: %w", err)
	}
	if !d.standsOutFrom(d.baseline) {
		return nil, fmt.Errorf("a query already took %s", units.Duration(d.baseline))
	}
	return resetQueryTime{previous}, nil
}

func (d *slowDatabase) inject() error {
	d.database.SetQueryTime(d.queryTime)
	return nil
}

func (d *slowDatabase) confirm() (string, error) {
	var readings [2]time.Duration
	for i := range readings {
		var err error
		readings[i], err = d.database.TimeQuery()
		if err != nil {
			return "", fmt.Errorf("cannot time a query: %w", err)
		}
		if readings[i] < d.queryTime-d.queryTime/10 {
			return queryText(readings[i]), fmt.Errorf("a query takes only %s", units.Duration(readings[i]))
		}
	}
	return queryText(min(readings[0], readings[1])), nil
}

func (d *slowDatabase) inForce(time.Duration) error {
	if now := d.database.QueryTime(); now != d.queryTime {
		return gone("a query takes %s", units.Duration(now))
	}
	return nil
}

func (d *slowDatabase) recovered() error {
	switch reading, err := d.database.TimeQuery(); {
	case err != nil:
		return fmt.Errorf("cannot time a query: %w", err)
	case reading > (d.baseline+d.queryTime)/2:
		return fmt.Errorf("a query still takes %s, against %s before", units.Duration(reading), units.Duration(d.baseline))
	default:
		return nil
	}
}

// resetQueryTime undoes slow-database.
type resetQueryTime struct {
	QueryTime time.Duration `json:"restore_query_time"`
}

func (resetQueryTime) needs() Resources { return Resources{Shop: true} }

func (u resetQueryTime) apply(system control.System) error {
	system.ShopDatabase.SetQueryTime(u.QueryTime)
	return nil
}

func (resetQueryTime) byHand() string {
	return "nothing to run: the slow queries belong to the reference shop, which ends with cachedrill"
}
