package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	psprocess "github.com/shirou/gopsutil/v3/process"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	hashSlots = 16384
	maxShards = 64
)

// ValkeyOptions describes a cluster.
type ValkeyOptions struct {
	// Shards is the number of primaries. They split the slots evenly, in order.
	Shards int
	// Replicas is how many each primary has. With any, a dead primary is replaced.
	Replicas int
	// Certificate, if set, is a file from WriteValkeyCertificate, and all connections use TLS.
	Certificate string
}

// ValkeyCluster is a control.Processes, which acts on the nodes that began as primaries.
type ValkeyCluster struct {
	workspace *Workspace
	program   string
	options   ValkeyOptions
	// nodes has the primaries, and then a replica for each in turn.
	nodes []*node
	// shardIDs is set unless the program is Redis 7.0, which would take one for a host name.
	shardIDs bool
}

type node struct {
	port, busPort int

	mu      sync.Mutex
	process *Process
}

// StartValkeyCluster returns once every shard serves its slots.
func StartValkeyCluster(ctx context.Context, options ValkeyOptions) (*ValkeyCluster, error) {
	if options.Shards < 1 || options.Shards > maxShards {
		return nil, fmt.Errorf("cannot start a cluster of %d shards; use 1 to %d", options.Shards, maxShards)
	}
	w, program, err := valkeyWorkspace()
	if err != nil {
		return nil, err
	}
	version, err := w.Run(ctx, program, "--version")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the Valkey cluster: %w", err), w.Close())
	}
	c := &ValkeyCluster{workspace: w, program: program, options: options, shardIDs: !strings.Contains(version, " v=7.0.")}
	count := options.Shards * (1 + options.Replicas)
	err = w.OnFreePorts(2*count, func(ports []int) error {
		if err := w.haltAll(); err != nil {
			return err
		}
		c.nodes = make([]*node, count)
		for shard := range c.nodes {
			c.nodes[shard] = &node{port: ports[2*shard], busPort: ports[2*shard+1]}
		}
		return c.launchAll(ctx)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the Valkey cluster: %w", err), w.Close())
	}
	return c, nil
}

func (c *ValkeyCluster) launchAll(ctx context.Context) error {
	for shard := range c.nodes {
		if err := c.launch(ctx, shard); err != nil {
			return err
		}
	}
	for _, n := range c.nodes {
		if err := n.process.AwaitLog(ctx, "Cluster state changed: ok"); err != nil {
			return err
		}
	}
	for _, n := range c.nodes[c.options.Shards:] {
		if err := n.process.AwaitLog(ctx, valkeySynced); err != nil {
			return err
		}
	}
	return nil
}

func (c *ValkeyCluster) launch(ctx context.Context, shard int) error {
	n, name := c.nodes[shard], fmt.Sprintf("shard-%d", shard)
	// A node that sees half of its peers time out stops serving. With no
	// replica to promote, there is nothing to gain from a timeout.
	args, timeout := append(valkeyArgs(n.port), valkeyTLSArgs(n.port, c.options.Certificate)...), units.MaxDuration
	if c.options.Replicas > 0 {
		args, timeout = append(args, quickReplication...), 2*time.Second
	}
	// After a failover, only the node's own file has the roles.
	if n.process == nil || c.options.Replicas == 0 {
		if err := os.WriteFile(filepath.Join(c.workspace.Dir, name+".conf"), c.nodeTable(shard), 0o600); err != nil {
			return err
		}
	}
	p, err := c.workspace.Start(name, c.program, append(args,
		"--cluster-enabled", "yes",
		"--cluster-config-file", name+".conf",
		"--cluster-port", strconv.Itoa(n.busPort),
		"--dbfilename", name+".rdb",
		"--cluster-require-full-coverage", "no",
		"--cluster-node-timeout", strconv.FormatInt(timeout.Milliseconds(), 10),
	)...)
	if err != nil {
		return err
	}
	if err := p.AwaitLog(ctx, valkeyReady); err != nil {
		return errors.Join(err, p.End(syscall.SIGKILL))
	}
	n.process = p
	return nil
}

// nodeTable is one node's cluster configuration file. Knowing all its peers
// from the start, it need not wait for gossip.
func (c *ValkeyCluster) nodeTable(self int) []byte {
	var table []byte
	shards := c.options.Shards
	for place, n := range c.nodes {
		shard := place % shards
		flags, follows, slots := "master", "-", fmt.Sprintf(" %d-%d", shard*hashSlots/shards, (shard+1)*hashSlots/shards-1)
		if place >= shards {
			flags, follows, slots = "slave", c.nodes[shard].id(), ""
		}
		if place == self {
			flags = "myself," + flags
		}
		endpoint := fmt.Sprintf("%s@%d", Address(n.port), n.busPort)
		if c.shardIDs {
			// Without one the node is missing from CLUSTER SHARDS, where clients look for it.
			endpoint += ",,shard-id=" + c.nodes[shard].id()
		}
		table = fmt.Appendf(table, "%s %s %s %s 0 0 %d connected%s\n", n.id(), endpoint, flags, follows, shard+1, slots)
	}
	return fmt.Appendf(table, "vars currentEpoch %d lastVoteEpoch 0\n", shards)
}

// id is made of the ports, so that it differs from those of any other cluster on this machine.
func (n *node) id() string { return strings.Repeat(fmt.Sprintf("%04x%04x", n.port, n.busPort), 5) }

// Addrs has each shard's host and port, in order, and then those of the replicas.
func (c *ValkeyCluster) Addrs() []string {
	addrs := make([]string, len(c.nodes))
	for shard, n := range c.nodes {
		addrs[shard] = Address(n.port)
	}
	return addrs
}

// URL reaches the cluster through its first shard.
func (c *ValkeyCluster) URL() string { return valkeyScheme(c.options.Certificate) + c.Addrs()[0] }

func (c *ValkeyCluster) node(shard int) (*node, error) {
	if shard < 0 || shard >= c.options.Shards {
		return nil, fmt.Errorf("there is no shard %d; use 0 to %d", shard, c.options.Shards-1)
	}
	return c.nodes[shard], nil
}

// Kill sends the shard SIGKILL, and returns once its process is gone.
func (c *ValkeyCluster) Kill(shard int) error {
	n, err := c.node(shard)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.process.Alive() {
		return nil
	}
	if err := n.process.End(syscall.SIGKILL); err != nil {
		return err
	}
	exists, err := psprocess.PidExists(int32(n.process.PID))
	if exists {
		return fmt.Errorf("shard %d (process %d) is still there after SIGKILL", shard, n.process.PID)
	}
	return err
}

// Restart starts a dead shard again, empty, with its port and identity. It
// returns once the port is open; the shard answers CLUSTERDOWN for two seconds more.
func (c *ValkeyCluster) Restart(shard int) error {
	const limit = 10 * time.Second
	n, err := c.node(shard)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process.Alive() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := c.launch(ctx, shard); err != nil {
		return fmt.Errorf("restarting shard %d on %s: %w", shard, Address(n.port), err)
	}
	return nil
}

// Close ends the servers and removes their folder. It is safe to repeat.
func (c *ValkeyCluster) Close() error { return c.workspace.Close() }
