package valkeyctl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// tunnel forwards a port to a server that can be changed.
type tunnel struct {
	address string

	mu    sync.Mutex
	to    string
	conns []net.Conn
	// rewrite, if set, changes what clients send.
	rewrite func([]byte) []byte
}

func newTunnel(t *testing.T, to string, rewrite func([]byte) []byte) *tunnel {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	keep(t, listener, err)
	tun := &tunnel{address: listener.Addr().String(), to: to, rewrite: rewrite}
	t.Cleanup(func() { tun.lead("") })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			tun.forward(client)
		}
	}()
	return tun
}

func (t *tunnel) forward(client net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	server, err := net.Dial("tcp", t.to)
	if err != nil {
		client.Close()
		return
	}
	t.conns = append(t.conns, client, server)
	go func() {
		_, _ = io.Copy(client, server)
		client.Close()
	}()
	go func() {
		defer server.Close()
		for buffer := make([]byte, 1<<16); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			sent := buffer[:n]
			if t.rewrite != nil {
				sent = t.rewrite(sent)
			}
			_, _ = server.Write(sent)
		}
	}()
}

// lead cuts every connection, and sends new ones to another server.
func (t *tunnel) lead(to string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, conn := range t.conns {
		conn.Close()
	}
	t.to, t.conns = to, nil
}

func startServer(t *testing.T) string {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	return server.Addr()
}

func TestAFaultReachesOnlyTheServerOfPreflight(t *testing.T) {
	t.Parallel()
	ours, stranger := startServer(t), startServer(t)
	tun := newTunnel(t, ours, nil)
	d := newDrill(t, "", "")
	d.config.URL, d.config.Disposable = "redis://"+tun.address, true
	d.fill(ours, 1)
	d.fill(stranger, 1)
	state := d.fields([]string{stranger}, "run_id", "maxmemory", "db0")
	before := state()

	var plans []*fault.Plan
	for _, s := range []fault.Step{flushStep, matching("flush", "product:*"), top(1), pauseStep, shutDownStep, limit("1mb", "")} {
		plans = append(plans, d.prepare(d.system(), s))
	}
	twin, pauser := d.prepare(d.system(), flushStep), d.open()
	check(t, pauser.CanPause(0))
	tun.lead(stranger)
	var running sync.WaitGroup
	for _, plan := range plans {
		running.Go(func() { wantNotInjected(t, carryOut(plan), "another server answers") })
	}
	running.Wait()
	_, err := pauser.nodes.startPause(tun.address)
	wantError(t, err, "another server answers")
	if state() != before {
		t.Errorf("the other server went from %s to %s", before, state())
	}

	tun.lead(ours)
	if got := carryOut(twin); !got.Confirmed {
		t.Errorf("on a new connection to the same server: %+v", got)
	}
}

func TestAnUndoReachesOnlyTheServerOfItsFault(t *testing.T) {
	t.Parallel()
	ours, stranger := startServer(t), startServer(t)
	tun := newTunnel(t, ours, nil)
	d := newDrill(t, "", "")
	d.config.URL = "redis://" + tun.address
	d.do(stranger, "CONFIG", "SET", "maxmemory", "1gb")
	limits := d.fields([]string{ours, stranger}, "maxmemory")
	wantLimits := func(want string) {
		t.Helper()
		if got := limits(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	long := limit("1b", "")
	long.For = failoverStep.For
	d.run(long, func(undo fault.Undo) {
		tun.lead(stranger)
		wantError(t, undo.Apply(d.system()), "another server answers")
		wantLimits("maxmemory:1 maxmemory:1073741824 ")
		tun.lead(ours)
		check(t, undo.Apply(d.system()))
		wantLimits("maxmemory:0 maxmemory:1073741824 ")
	})

	// The first release wrote no identity.
	var old fault.Undo
	check(t, json.Unmarshal([]byte(`{"cache":{"limits":[{"address":"`+tun.address+`","bytes":67108864,"policy":"volatile-ttl"}]}}`), &old))
	check(t, old.Apply(d.system()))
	wantLimits("maxmemory:67108864 maxmemory:1073741824 ")
}

func TestAnUndoIsReadBack(t *testing.T) {
	t.Parallel()
	// The server says OK, but to another setting.
	tun := newTunnel(t, startServer(t), func(sent []byte) []byte {
		return bytes.ReplaceAll(sent, []byte("$9\r\nmaxmemory\r\n"), []byte("$7\r\ntimeout\r\n"))
	})
	err := open(t, "redis://"+tun.address).Limit(control.MemoryLimit{Address: tun.address, Bytes: 1 << 30, Policy: "noeviction"})
	wantError(t, err, "accepted maxmemory 1073741824 with noeviction, but shows 0")
}

func TestRestarts(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartSupervisedValkey(t.Context())
	keep(t, server, err)
	d, address := newDrill(t, "", ""), server.Addr()
	d.config.URL = server.URL()
	c := d.open()
	was, err := c.Primary(0)
	check(t, err)
	check(t, d.open().ShutDown(address))
	eventually(t, func() error { _, err := c.Stats(); return err }) // signals go on
	wantError(t, c.Plant(0, "m"), "has restarted since it was identified")

	// The restart has ended any limit. That is read, and no setting is sent.
	undo := control.MemoryLimit{Address: address, Identity: was.Identity, Policy: was.Policy}
	check(t, d.open().Limit(undo))
	undo.Bytes = 1 << 30
	wantError(t, d.open().Limit(undo), "has restarted")

	// A later step finds the server that a fault, or a command, has replaced.
	restart := newStep("exec", second, func(s *fault.Step) {
		s.Run, s.Undo, s.Check = server.Kill, server.Start, []string{"test", "-e", server.Start[2]}
	})
	for _, first := range []fault.Step{newStep("kill-shard", second, func(s *fault.Step) { s.Shard, s.RestartsItself = new(fault.Shard(0)), true }), restart} {
		system := d.system()
		earlier, later := d.prepare(system, first), d.prepare(system, flushStep)
		if got := carryOut(earlier); !got.Confirmed || !got.Recovered {
			t.Errorf("%s: %+v", first.Type, got)
		}
		eventually(t, func() error { _, err := d.admin.do(address, "SET", "product:1", "1"); return err })
		if got := carryOut(later); !got.Confirmed {
			t.Errorf("after %s: %+v", first.Type, got)
		}
		wantKeys(t, address, 0)
	}
}

func TestAClusterAnnouncesAnotherServersAddress(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	start := func() []string {
		cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 1})
		keep(t, cluster, err)
		return cluster.Addrs()
	}
	node, otherNode, standalone := start()[0], start()[0], startServer(t)
	d := newDrill(t, "redis://"+node, "")
	d.config.Disposable = true
	for _, address := range []string{node, otherNode, standalone} {
		d.grant("`flush` of a disposable cache", address)
		d.do(address, "SET", "product:1", "1")
	}
	tun := newTunnel(t, "", nil)
	_, port, _ := net.SplitHostPort(tun.address)
	d.do(node, "CONFIG", "SET", "cluster-announce-ip", "127.0.0.1", "cluster-announce-port", port)

	tun.lead(standalone)
	d.wantRefused(flushStep, tun.address+": the server that answers here is not one of the cluster's nodes")
	tun.lead(otherNode)
	d.wantRefused(flushStep, tun.address+": the cluster announces node ")
	// Nor does a Valkey target's load go there.
	layout, err := OpenLayout(d.config)
	check(t, err)
	defer layout.Close()
	client, err := valkey.NewClient(layout.ClientOption(tun.address))
	if client != nil {
		client.Close()
	}
	wantError(t, err, "the cluster announces node ")
	// Nor an undo from the journal of a run on that other cluster.
	theirs, err := open(t, "redis://"+otherNode).Primary(0)
	check(t, err)
	tun.lead(node)
	wantError(t, d.open().Reinstate(control.Leader{Address: tun.address, Identity: theirs.Identity}), "node "+theirs.Identity.NodeID)
	tun.lead(otherNode)
	// A user who may not ask for a node's own id is protected too.
	for _, address := range []string{node, otherNode} {
		d.do(address, "ACL", "SETUSER", "drill", "-cluster|myid")
	}
	d.wantRefused(flushStep, "is not one of the cluster's nodes")
	d.wantEntries(3, node, otherNode, standalone)

	tun.lead(node)
	d.wantClean(flushStep, "shard 0 emptied")
	d.wantEntries(0, node)
}

func TestSentinelAnnouncesAnotherServersAddress(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	sentinel, err := servers.StartSentinel(t.Context(), servers.ValkeyOptions{})
	keep(t, sentinel, err)
	d, tun := newDrill(t, "", ""), newTunnel(t, sentinel.Servers[0], nil)
	host, port, _ := net.SplitHostPort(tun.address)
	d.do(sentinel.Addr, "SENTINEL", "MONITOR", "tunnelled", host, port, "1")
	d.config.URL, d.config.Sentinel = sentinel.URL, &driver.Sentinel{Primary: "tunnelled"}
	eventually(t, func() error {
		if fields, _ := d.do(sentinel.Addr, "SENTINEL", "MASTER", "tunnelled").AsStrMap(); fields["runid"] == "" {
			return errors.New("the primary is still unknown to Sentinel")
		}
		return nil
	})
	d.prepare(d.system(), flushStep)

	// Sentinel keeps its connections, as it would on another network.
	stranger := startServer(t)
	tun.mu.Lock()
	tun.to = stranger
	tun.mu.Unlock()
	d.wantRefused(flushStep, "another server answers")
}

func TestRawReplies(t *testing.T) {
	for reply, want := range map[string]string{
		"*2\r\n:0\r\n*3\r\n$2\r\nid\r\n$-1\r\n+OK\r\n": "0 id OK",
		"-NOPERM no\r\n":               "NOPERM no",
		"HTTP/1.1 400 Bad Request\r\n": "the reply is not Valkey's or Redis's; check the URL's scheme and port",
		"$99999999999\r\n":             "the reply is not Valkey's or Redis's; check the URL's scheme and port",
		"*2\r\n:0\r\n":                 "EOF",
	} {
		texts, err := (&rawConn{replies: bufio.NewReader(strings.NewReader(reply))}).receive()
		if err != nil {
			texts = []string{err.Error()}
		}
		if got := strings.Join(texts, " "); got != want {
			t.Errorf("%q: got %q, want %q", reply, got, want)
		}
	}
}
