package valkeyctl

import (
	"errors"
	"strconv"
	"strings"
	"sync"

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

// survey asks all the members at once, and leaves out those that fail.
func (c *Control) survey(members []member) (driver.NodeStats, error) {
	return c.surveyBy(members, func(address string) (info, error) { return c.observers.info(address) })
}

func (c *Control) surveyBy(members []member, ask func(address string) (info, error)) (driver.NodeStats, error) {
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
			c.distrust(m.address)
		}
	}
	return byAddress, errors.Join(errs...)
}

// Stats returns the INFO fields of every primary and replica.
func (c *Control) Stats() (driver.NodeStats, error) {
	shards, err := c.topology()
	if err != nil {
		return nil, err
	}
	var members []member
	for _, s := range shards {
		members = append(members, s.members...)
	}
	return c.surveyBy(members, c.othersInfo)
}

// Node asks whichever server answers at an address about itself.
func (c *Control) Node(address string) (control.Node, error) { return c.observers.node(address) }

func (n *nodes) node(address string) (control.Node, error) {
	i, err := n.info(address)
	return control.Node{
		Address: address, RunID: i["run_id"], Loaded: i.number("rdb_last_load_keys_loaded"),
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
	infos, _ := c.survey(members) // one that does not answer is not in step
	var addresses []string
	for _, m := range members {
		if info(infos[m.address]).inStep() {
			addresses = append(addresses, m.address)
		}
	}
	return addresses, nil
}
