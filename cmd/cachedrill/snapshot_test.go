package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// cluster starts four shards with a replica each, and sets $CACHE and $NODES.
func cmdCluster(ts *testscript.TestScript, _ bool, _ []string) {
	cluster, err := servers.StartValkeyCluster(context.Background(), servers.ValkeyOptions{Shards: 4, Replicas: 1})
	ts.Check(err)
	ts.Defer(func() { cluster.Close() })
	ts.Setenv("CACHE", cluster.URL())
	ts.Setenv("NODES", strings.Join(cluster.Addrs(), " "))
	nodeInfo(cluster.Addrs()[2], "CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
	nodeInfo(cluster.Addrs()[2], "CONFIG", "SET", "maxmemory", "77mb")
}

// nodes prints each node's role and memory settings.
func cmdNodes(ts *testscript.TestScript, _ bool, _ []string) {
	for i, address := range strings.Fields(ts.Getenv("NODES")) {
		info := nodeInfo(address, "PING")
		fmt.Fprintln(ts.Stdout(), i, info["role"], info["maxmemory"], info["maxmemory_policy"])
	}
}

// nodeInfo sends a command, and returns the node's INFO, which is empty if it does not answer.
func nodeInfo(address string, command ...string) map[string]string {
	fields := map[string]string{}
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true, DisableRetry: true, ConnWriteTimeout: 2 * time.Second,
	})
	if err != nil {
		return fields
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	client.Do(ctx, client.B().Arbitrary(command...).Build())
	text, _ := client.Do(ctx, client.B().Info().Build()).ToString()
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields
}
