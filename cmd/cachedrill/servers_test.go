package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// valkey starts a standalone server and sets $CACHE, $NODES and $CACHE_PID.
func cmdValkey(ts *testscript.TestScript, _ bool, _ []string) {
	server, err := servers.StartValkey(context.Background())
	ts.Check(err)
	ts.Defer(func() { server.Close() })
	ts.Setenv("CACHE", server.URL())
	ts.Setenv("NODES", server.Addr())
	ts.Setenv("CACHE_PID", nodeInfo(server.Addr(), "PING")["process_id"])
}

// cache WORD... sends a command to the standalone server, and prints the reply.
func cmdCache(ts *testscript.TestScript, _ bool, args []string) {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{ts.Getenv("NODES")}, ForceSingleClient: true, DisableCache: true})
	ts.Check(err)
	defer client.Close()
	reply, err := client.Do(context.Background(), client.B().Arbitrary(args...).Build()).ToAny()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), reply)
}

// postgres starts a primary and its replica, and sets $PRIMARY and $REPLICA.
func cmdPostgres(ts *testscript.TestScript, _ bool, _ []string) {
	pair, err := servers.StartPostgres(context.Background())
	ts.Check(err)
	ts.Defer(func() { pair.Close() })
	ts.Setenv("PRIMARY", pair.PrimaryDSN)
	ts.Setenv("REPLICA", pair.ReplicaDSN)
}

// sql DSN STATEMENT prints the rows.
func cmdSQL(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, args[0])
	ts.Check(err)
	defer conn.Close(ctx)
	rows, err := conn.Query(ctx, args[1])
	ts.Check(err)
	for rows.Next() {
		values, err := rows.Values()
		ts.Check(err)
		fmt.Fprintln(ts.Stdout(), values...)
	}
	ts.Check(rows.Err())
}
