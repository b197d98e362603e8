package shop

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxConnections      = 10_000
	maxDatabaseReplicas = 64
	maxCores            = 4096
	// maxQueue bounds memory where abandoned queries are kept.
	maxQueue = 1_000_000
	// maxSpread is the greatest ratio of a query time's p99 to its median.
	maxSpread = 100
	// normalP99 is the 99th percentile of the standard normal distribution.
	normalP99 = 2.3263478740408408
)

// DatabaseConfig describes the primary and each of its read replicas.
type DatabaseConfig struct {
	Replicas    int       `yaml:"replicas" doc:"Read replicas. A query goes to the live one that is running the fewest. Default 1."`
	Cores       int       `yaml:"cores" doc:"Cores of each database server. More running queries than cores share them, and all slow down. Default 0: no query slows another."`
	Connections int       `yaml:"connections" doc:"Connections to each database server, shared by all app servers. Default 20."`
	QueryTime   QueryTime `yaml:"query_time" doc:"How long a query holds its connection: a time, or {median, p99}. Default 20ms."`
	Overload    Overload  `yaml:"overload" doc:"What becomes of queries when every connection is busy."`
}

// SetDefaults describes a replica that answers 1,000 queries a second.
func (c *DatabaseConfig) SetDefaults() {
	*c = DatabaseConfig{Replicas: 1, Connections: 20, QueryTime: QueryTime{Median: 20 * time.Millisecond}}
	c.Overload.SetDefaults()
}

// Parallel is how many queries one server runs at full speed.
func (c *DatabaseConfig) Parallel() int {
	if c.Cores == 0 {
		return c.Connections
	}
	return min(c.Connections, c.Cores)
}

// Servers is how many database servers have the role.
func (c *DatabaseConfig) Servers(role Role) int {
	if role == Primary {
		return 1
	}
	return max(c.Replicas, 1)
}

func (c *DatabaseConfig) validate() error {
	var problems problem.List
	problems.Add("replicas", between(c.Replicas, 1, maxDatabaseReplicas))
	problems.Add("cores", between(c.Cores, 0, maxCores))
	problems.Add("connections", between(c.Connections, 1, maxConnections))
	problems.Add("query_time.p99", c.QueryTime.validateSpread())
	problems.Add("overload.max_queue", between(c.Overload.MaxQueue, 0, maxQueue))
	if orders := []QueueOrder{FIFO, LIFO}; !slices.Contains(orders, c.Overload.Queue) {
		problems.Addf("overload.queue", "there is no queue %q; %s", c.Overload.Queue, problem.Suggest(c.Overload.Queue, orders))
	}
	return problems.Err()
}

// QueryTime is a log-normal distribution of times. Without P99, every query takes Median.
type QueryTime struct {
	Median time.Duration `yaml:"median" required:"true" doc:"Half of all queries take longer than this."`
	P99    time.Duration `yaml:"p99" required:"true" doc:"One query in a hundred takes longer than this."`
}

// UnmarshalText reads a fixed time.
func (q *QueryTime) UnmarshalText(text []byte) error {
	d, err := units.ParseDuration(string(text))
	*q = QueryTime{Median: d}
	return err
}

// Mean is the average time, which sets a server's Ceiling.
func (q QueryTime) Mean() time.Duration {
	sigma := q.sigma()
	return time.Duration(float64(q.Median) * math.Exp(sigma*sigma/2))
}

func (q QueryTime) String() string {
	if q.sigma() == 0 {
		return units.Duration(q.Median)
	}
	return fmt.Sprintf("%s (p99 %s)", units.Duration(q.Median), units.Duration(q.P99))
}

// sigma is the standard deviation of the time's logarithm.
func (q QueryTime) sigma() float64 {
	if q.Median <= 0 || q.P99 <= q.Median {
		return 0
	}
	return math.Log(float64(q.P99)/float64(q.Median)) / normalP99
}

func (q QueryTime) validateSpread() error {
	if q.P99 != 0 && (q.P99 < q.Median || float64(q.P99) > maxSpread*float64(q.Median)) {
		return fmt.Errorf("%s does not fit a median of %s; write a time from 1 to %d times the median",
			units.Duration(q.P99), units.Duration(q.Median), maxSpread)
	}
	return nil
}

// QueueOrder says which waiting query gets the next free connection.
type QueueOrder string

const (
	// FIFO serves the query that has waited longest.
	FIFO QueueOrder = "fifo"
	// LIFO serves the newest, whose reader has the most time left.
	LIFO QueueOrder = "lifo"
)

// Overload holds the rules that decide whether an overload ends by itself.
type Overload struct {
	Queue         QueueOrder `yaml:"queue" enum:"fifo,lifo" doc:"Whether the oldest or the newest waiting query runs next. Default fifo."`
	MaxQueue      int        `yaml:"max_queue" doc:"How many queries may wait; one more fails at once. Default 0, which stands for the most: 1,000,000."`
	DropAbandoned bool       `yaml:"drop_abandoned" doc:"Drop a waiting query when its reader times out, instead of running it. Default true."`
	LateFills     bool       `yaml:"late_fills" doc:"Cache an answer that comes after its reader timed out. Default false."`
}

// SetDefaults describes a plain connection pool.
func (o *Overload) SetDefaults() { *o = Overload{Queue: FIFO, DropAbandoned: true} }
