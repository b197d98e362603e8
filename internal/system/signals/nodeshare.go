package signals

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// ShardShare is the signal that a profile gets from naming its cache and bounding shard_share.
var ShardShare = results.Signal{Name: metric.ShardShare.Name, Kind: results.Ratio, Source: "the commands in each cache node's INFO"}

// housekeeping is what monitoring, replication and cachedrill itself send. It is
// spread evenly, so on a quiet cache it would hide a hot node.
var housekeeping = []string{
	"acl", "auth", "client", "cluster", "command", "commandlog", "config", "dbsize", "hello", "info", "latency", "memory",
	"ping", "psync", "publish", "readonly", "replconf", "role", "scan", "select", "slowlog", "subscribe", "time",
}

// work is what a node has done since it started.
type work struct{ commands, lookups float64 }

type nodeShare struct {
	ask    func() (driver.NodeStats, error)
	last   map[string]work
	shares shares
}

// NewShardShare returns the Source of ShardShare.
func NewShardShare(systems Systems) Source { return &nodeShare{ask: systems.Info} }

// Read needs every node: without the busiest, the others look evenly loaded.
func (n *nodeShare) Read() (Reading, error) {
	nodes, err := n.ask()
	if err != nil {
		return Reading{}, err
	}
	current, rises, joined := map[string]work{}, map[string]float64{}, ""
	for _, address := range slices.Sorted(maps.Keys(nodes)) {
		now, counted := workOf(nodes[address])
		if !counted {
			return Reading{}, fmt.Errorf("the INFO of %s has no commandstats", address)
		}
		before, known := n.last[address]
		if !known {
			before, joined = now, address
		}
		// A replica also runs its primary's writes, which have been counted there.
		from, to := before.commands, now.commands
		if nodes[address]["role"] == "slave" {
			from, to = before.lookups, now.lookups
		}
		if to < from {
			from = 0
		}
		current[address], rises["node "+address] = now, to-from
	}
	first := n.last == nil
	n.last = current
	reading, err := n.shares.add(rises)
	if joined != "" && !first {
		return Reading{}, fmt.Errorf("%s has joined the cache, and what it did until now is unknown", joined)
	}
	return reading, err
}

func workOf(fields map[string]string) (w work, counted bool) {
	number := func(field string) float64 {
		text, _ := infoField(fields, field)
		n, _ := strconv.ParseUint(text, 10, 64) // a field that is missing counts nothing
		return float64(n)
	}
	for field := range fields {
		if command, isCommand := strings.CutPrefix(field, "cmdstat_"); isCommand {
			counted = true
			command, _, _ = strings.Cut(command, "|")
			if !slices.Contains(housekeeping, command) {
				w.commands += number(field + ".calls")
			}
		}
	}
	w.lookups = number("keyspace_hits") + number("keyspace_misses")
	return w, counted
}

func (*nodeShare) Close() {}
