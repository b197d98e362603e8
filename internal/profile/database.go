package profile

import (
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

// databaseBlock says how to reach the database, describes its pool for predictions, or both.
type databaseBlock struct {
	Primary      string   `yaml:"primary" doc:"The primary: postgres://user:password@host:5432/name, PostgreSQL's key=value form, or mysql:// for MySQL and MariaDB. Needed by replica-lag and pause-replication."`
	Replica      []string `yaml:"replica" doc:"Its replica, or a list of them. Needed by replica-lag and pause-replication, which go to all unless the step picks one. db_qps counts on all, and on the primary."`
	IdleReplicas int      `yaml:"idle_replicas" doc:"How many replicas, beside those listed, the application never reads. Any others that the primary knows of put db_qps in doubt."`
	Value        string   `yaml:"value" doc:"A query for the value of the key $1, such as SELECT price FROM products WHERE id = $1. After a stale read it shows which server has the old one."`
	// Behaviour is that of db_qps.
	signals.Behaviour `yaml:",inline"`

	Connections int           `yaml:"connections" doc:"How many connections serve cache misses, over all app servers. For calibrate and, with query_time, for predictions."`
	QueryTime   time.Duration `yaml:"query_time" doc:"For predictions: how long such a query holds its connection on average. Needs connections."`
}

// firstReplica is empty if there is none.
func (d *databaseBlock) firstReplica() string {
	if d == nil || len(d.Replica) == 0 {
		return ""
	}
	return d.Replica[0]
}

// reachable also holds for an empty block, which is then refused for having no server.
func (d *databaseBlock) reachable() bool {
	return d != nil && (d.Primary != "" || d.firstReplica() != "" || d.Connections == 0 && d.QueryTime == 0)
}

func (d *databaseBlock) validate() error {
	switch {
	case d == nil:
	case d.IdleReplicas < 0:
		return problem.At("idle_replicas", "%d is not a number of servers; write one from 0 up", d.IdleReplicas)
	case d.Value != "" && (!strings.Contains(d.Value, "$1") || strings.Contains(d.Value, "${")):
		return problem.At("value", "the query must take the key's id as $1, and no ${...}; write it like SELECT price FROM products WHERE id = $1")
	case d.Value != "" && d.Primary == "" && d.firstReplica() == "":
		return problem.At("value", "there is no server to ask; add primary, replica or both")
	case d.Connections == 0 && d.QueryTime == 0:
	case d.Connections < 1:
		return problem.At("connections", "the pool needs a size; write a number from 1 up, or remove query_time too")
	}
	return nil
}

// DatabaseConfig returns the database block with its secrets filled in, or nil if it names no server.
func (p *Profile) DatabaseConfig() (_ *driver.DatabaseConfig, err error) {
	if !p.Database.reachable() {
		return nil, nil
	}
	block := p.Database
	config := driver.DatabaseConfig{Primary: block.Primary, Value: block.Value, IdleReplicas: block.IdleReplicas}
	config.Primary, err = template.Expand(config.Primary, p.Secrets().Env)
	if err != nil {
		return nil, problem.Under("primary", err)
	}
	for i, address := range block.Replica {
		address, err = template.Expand(address, p.Secrets().Env)
		switch {
		case err != nil:
			return nil, problem.Under("replica", err)
		case i == 0:
			config.Replica = address
		default:
			config.OtherReplicas = append(config.OtherReplicas, address)
		}
	}
	_, err = drivers.Database(config).Hosts(config)
	if err != nil {
		return nil, err
	}
	return &config, nil
}
