package valkeyctl

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// info is a server's INFO fields.
type info map[string]string

func (i info) primary() bool { return i["role"] == "master" }
func (i info) inStep() bool  { return i["master_link_status"] == "up" }

// number is 0 for a field that the server lacks.
func (i info) number(field string) int64 {
	n, _ := strconv.ParseInt(strings.TrimPrefix(i[field], "count="), 10, 64)
	return n
}

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), ":"); found {
			fields[name] = value
		}
	}
	return fields
}

func (n *nodes) info(address string, sections ...string) (info, error) {
	reply, err := n.do(address, append([]string{"INFO"}, sections...)...)
	if err != nil {
		return nil, err
	}
	text, err := reply.ToString()
	return parseInfo(text), n.explain(address, err)
}

// infoOfAll asks all the members at once, and leaves out those that fail.
func (c *Control) infoOfAll(members []member) (driver.NodeStats, error) {
	return c.askAll(members, func(address string) (info, error) { return c.readers.info(address) })
}

func (c *Control) askAll(members []member, ask func(address string) (info, error)) (driver.NodeStats, error) {
	infos, errs := make([]info, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() { infos[i], errs[i] = ask(m.address) })
	}
	asking.Wait()
	byAddress := driver.NodeStats{}
	for i, m := range members {
		if errs[i] == nil {
			byAddress[m.address] = infos[i]
		} else {
			c.markSuspect(m.address)
		}
	}
	return byAddress, errors.Join(errs...)
}

// Stats returns the INFO fields of every primary and replica.
func (c *Control) Stats() (driver.NodeStats, error) {
	shards, err := c.visibleShards()
	if err != nil {
		return nil, err
	}
	var members []member
	for _, s := range shards {
		members = append(members, s.members...)
	}
	return c.askAll(members, c.infoLessFootprint)
}

// Node asks whichever server answers at an address about itself.
func (c *Control) Node(address string) (control.Node, error) { return c.readers.node(address) }

func (n *nodes) node(address string) (control.Node, error) {
	i, err := n.info(address)
	return control.Node{
		Address: address, RunID: i["run_id"], Uptime: time.Duration(i.number("uptime_in_seconds")) * time.Second, Replica: i["role"] == "slave",
		Loaded:    i.number("rdb_last_load_keys_loaded"),
		MaxMemory: i.number("maxmemory"), UsedMemory: i.number("used_memory"), Policy: i["maxmemory_policy"],
		Evicted: i.number("evicted_keys"), Refused: i.number("errorstat_OOM"),
	}, err
}

// Primary is the server that answers a keyed read on the shard.
func (c *Control) Primary(index int) (control.Node, error) {
	address, err := c.primaryOf(index)
	if err != nil {
		return control.Node{}, err
	}
	node, err := c.nodes.node(address)
	node.Identity = c.identities.at(address)
	return node, err
}

// Healthy counts the shard's primary, and its replicas that are in step.
func (c *Control) Healthy(index int) (int, error) {
	replicas, err := c.replicasInStep(index)
	return 1 + len(replicas), err
}

func (c *Control) replicasInStep(index int) ([]string, error) {
	primary, err := c.primaryOf(index)
	if err == nil {
		err = c.refresh(primary)
	}
	if err != nil {
		return nil, err
	}
	members := c.known()[index].members[1:]
	infos, _ := c.infoOfAll(members) // one that does not answer is not in step
	var addresses []string
	for _, m := range members {
		if info(infos[m.address]).inStep() {
			addresses = append(addresses, m.address)
		}
	}
	return addresses, nil
}

// footprint is what cachedrill's commands on the application's keys have added to one server's INFO.
// Watching 100,000 keys expire would otherwise pass for that many hits, spread evenly over the shards.
type footprint struct {
	// batchLock keeps INFO from being read between a batch and its counting. The next reading would then be lower, as if reset.
	batchLock sync.RWMutex

	mu    sync.Mutex
	runID string
	added map[string]int64
}

func (c *Control) footprintOn(address string) *footprint {
	f, _ := c.footprints.LoadOrStore(address, &footprint{added: map[string]int64{}})
	return f.(*footprint)
}

// inBulk reports whether faults send the command for many keys at once.
func inBulk(command string) bool {
	return command == "PEXPIRETIME" || command == "PEXPIREAT" || command == "UNLINK"
}

// count notes the replies to one command of those sent in bulk. Only they are numbers.
func (f *footprint) count(command string, results []valkey.ValkeyResult) {
	const noEntry = -2
	var calls, misses int64
	for i := range results {
		if reply, err := results[i].ToMessage(); err == nil && reply.IsInt64() {
			calls++
			if n, _ := reply.AsInt64(); n == noEntry {
				misses++
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.added["cmdstat_"+strings.ToLower(command)] += calls
	if command == "PEXPIRETIME" { // a lookup for a write counts as neither
		f.added["keyspace_hits"] += calls - misses
		f.added["keyspace_misses"] += misses
	}
}

// removeFrom takes the footprint out of the counters, unless the server has reset them.
func (f *footprint) removeFrom(fields info) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.runID != "" && f.runID != fields["run_id"] {
		clear(f.added)
	}
	f.runID = fields["run_id"]
	for name, added := range f.added {
		// A counter is the whole field, or the first part of "calls=7,usec=20".
		digits, _, _ := strings.Cut(strings.TrimPrefix(fields[name], "calls="), ",")
		if total, err := strconv.ParseInt(digits, 10, 64); err != nil || total < added {
			delete(f.added, name)
		} else {
			fields[name] = strings.Replace(fields[name], digits, strconv.FormatInt(total-added, 10), 1)
		}
	}
}

// infoLessFootprint is all of a server's INFO, less the footprint.
func (c *Control) infoLessFootprint(address string) (info, error) {
	f := c.footprintOn(address)
	f.batchLock.RLock()
	defer f.batchLock.RUnlock()
	fields, err := c.readers.info(address, "all")
	if err == nil {
		f.removeFrom(fields)
		fields.countRequests()
	}
	return fields, err
}

// overheadCommands is what monitoring, replication and cachedrill itself send. It is
// spread evenly, so on a quiet cache it would hide a hot node.
var overheadCommands = []string{
	"acl", "auth", "client", "cluster", "command", "commandlog", "config", "dbsize", "hello", "info", "latency", "memory",
	"ping", "psync", "publish", "readonly", "replconf", "role", "scan", "select", "slowlog", "subscribe", "time",
}

// countRequests adds driver.RequestsField, if the server counts commands.
func (i info) countRequests() {
	total, counted := int64(0), false
	for field, text := range i {
		command, isCommand := strings.CutPrefix(field, "cmdstat_")
		command, _, _ = strings.Cut(command, "|")
		counted = counted || isCommand
		if isCommand && !slices.Contains(overheadCommands, command) {
			digits, _, _ := strings.Cut(strings.TrimPrefix(text, "calls="), ",")
			calls, _ := strconv.ParseInt(digits, 10, 64) // a field in another form counts nothing
			total += calls
		}
	}
	if counted {
		i[driver.RequestsField] = strconv.FormatInt(total, 10)
	}
}

// Requests implements control.CacheTraffic, for the shard's primary.
func (c *Control) Requests(index int) (int64, error) {
	s, err := c.shard(index)
	if err != nil {
		return 0, err
	}
	address := s.primary().address
	fields, err := c.infoLessFootprint(address)
	if err != nil {
		c.markSuspect(address)
	} else if fields[driver.RequestsField] == "" {
		err = errors.New("the INFO of " + address + " has no commandstats")
	}
	return fields.number(driver.RequestsField), err
}
