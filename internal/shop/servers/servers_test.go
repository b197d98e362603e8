//go:build unix

package servers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	psprocess "github.com/shirou/gopsutil/v3/process"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keep(t *testing.T, started io.Closer, err error) {
	t.Helper()
	check(t, err)
	t.Cleanup(func() { check(t, started.Close()) })
}

func ask(address string, words ...string) (string, error) {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true, DisableRetry: true})
	if err != nil {
		return "", err
	}
	defer client.Close()
	return client.Do(context.Background(), client.B().Arbitrary(words...).Build()).ToString()
}

// pids lists the workspace's processes and their children.
func pids(w *Workspace) []int {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := []int{w.cleaner.Process.Pid}
	for _, p := range w.running {
		all = append(all, p.PID)
	}
	everyone, _ := psprocess.Processes()
	for _, p := range everyone {
		if parent, err := p.Ppid(); err == nil && slices.Contains(all, int(parent)) {
			all = append(all, int(p.Pid))
		}
	}
	return all
}

func leftovers(dir string, pids []int) (left []string) {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		left = append(left, dir)
	}
	for _, pid := range pids {
		// An orphan stays a zombie in a container without an init.
		status, err := (&psprocess.Process{Pid: int32(pid)}).Status()
		if err == nil && !slices.Contains(status, psprocess.Zombie) {
			left = append(left, fmt.Sprint("process ", pid))
		}
	}
	return left
}

func wantCleanClose(t *testing.T, w *Workspace) {
	t.Helper()
	running := pids(w)
	if before := leftovers(w.Dir, running); len(before) < 3 {
		t.Fatalf("before closing, found only %v", before)
	}
	for _, p := range w.running {
		if group, _ := syscall.Getpgid(p.PID); group != p.PID {
			t.Errorf("%s would get the terminal's Ctrl-C", p.name)
		}
	}
	check(t, w.Close())
	if left := leftovers(w.Dir, running); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

// loseFirstRace hands out a port that is taken, once.
func loseFirstRace(t *testing.T) {
	rival, err := net.Listen("tcp", Address(0))
	keep(t, rival, err)
	t.Cleanup(func() { pickPorts = (*Workspace).freePorts })
	pickPorts = func(w *Workspace, count int) ([]int, error) {
		pickPorts = (*Workspace).freePorts
		ports, err := w.freePorts(count)
		if err == nil {
			ports[max(0, count-2)] = rival.Addr().(*net.TCPAddr).Port
		}
		return ports, err
	}
}

func TestAPortWithoutItsServerStaysReserved(t *testing.T) {
	slow.Skip(t)
	open := func() *Workspace {
		w, err := newWorkspace("ports", nil, syscall.SIGKILL)
		check(t, err)
		t.Cleanup(func() { check(t, w.Close()) })
		return w
	}
	first, second := open(), open()
	ports, err := first.freePorts(1)
	check(t, err)
	if second.reserve(ports[0]) == nil {
		t.Error("two workspaces got one port")
	}
	check(t, first.Close())
	check(t, second.reserve(ports[0]))
}

// wantAllShardsFound has a cluster client discover the shards from each node.
func wantAllShardsFound(t *testing.T, addrs []string) {
	t.Helper()
	for _, seed := range addrs {
		client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{seed}, DisableCache: true, DisableRetry: true})
		check(t, err)
		if found := len(client.Nodes()); found != len(addrs) {
			t.Errorf("%s announces %d of %d shards", seed, found, len(addrs))
		}
		client.Close()
	}
}

func TestCluster(t *testing.T) {
	slow.Skip(t)
	loseFirstRace(t)
	c, err := StartValkeyCluster(t.Context(), ValkeyOptions{Shards: 4})
	keep(t, c, err)
	addrs := c.Addrs()
	wantAllShardsFound(t, addrs)
	table, err := ask(addrs[1], "CLUSTER", "NODES")
	check(t, err)
	for line := range strings.Lines(table) {
		if strings.Contains(line, "myself") != strings.HasSuffix(line, " 4096-8191\n") {
			t.Errorf("shard 1 should hold 4096-8191: %s", line)
		}
	}
	_, err = ask(addrs[1], "SET", "{k7}", "old")
	check(t, err)
	identity, err := ask(addrs[1], "CLUSTER", "MYID")
	check(t, err)

	for _, shard := range []int{0, 1, 1, 2} {
		check(t, c.Kill(shard))
	}
	if _, err := ask(addrs[1], "PING"); err == nil {
		t.Error("a killed shard answered")
	}
	check(t, c.Restart(1))
	check(t, c.Restart(1))
	check(t, Poll(t.Context(), func() (bool, error) {
		value, err := ask(addrs[1], "GET", "{k7}")
		if err == nil {
			return false, fmt.Errorf("the shard came back with %q", value)
		}
		return valkey.IsValkeyNil(err), nil
	}))
	if again, _ := ask(addrs[1], "CLUSTER", "MYID"); again != identity {
		t.Errorf("identity changed from %s to %s", identity, again)
	}
	if _, err := ask(addrs[3], "SET", "foo{a}", "1"); err != nil {
		t.Errorf("dead shards took a living one down: %v", err)
	}
	check(t, c.Restart(0))
	check(t, c.Restart(2))
	wantAllShardsFound(t, addrs)
	if c.Kill(4) == nil {
		t.Error("killed a shard that does not exist")
	}
	wantCleanClose(t, c.workspace)
	if c.Restart(0) == nil {
		t.Error("restarted a shard after Close")
	}
}

func TestPostgres(t *testing.T) {
	slow.Skip(t)
	loseFirstRace(t)
	if os.Geteuid() == 0 {
		// Only root can enter this folder, like a checkout under /root.
		hidden := t.TempDir()
		check(t, os.Chmod(hidden, 0o700))
		for _, name := range []string{"postgres", "initdb", "pg_basebackup"} {
			check(t, os.WriteFile(filepath.Join(hidden, name), []byte("#!/bin/sh\n"), 0o755))
		}
		t.Setenv("PATH", hidden+":"+os.Getenv("PATH"))
		t.Setenv("TMPDIR", hidden)
	}
	t.Setenv("PGDATA", "/nonexistent")
	p, err := StartPostgres(t.Context())
	keep(t, p, err)
	ctx := t.Context()
	primary, err := pgx.Connect(ctx, p.PrimaryDSN)
	check(t, err)
	defer primary.Close(ctx)
	replica, err := pgx.Connect(ctx, p.ReplicaDSN)
	check(t, err)
	defer replica.Close(ctx)

	_, err = primary.Exec(ctx, "CREATE TABLE t AS SELECT generate_series(1, 50000)")
	check(t, err)
	check(t, p.WaitForReplay(ctx))
	var rows, statements int
	var standby bool
	check(t, replica.QueryRow(ctx, "SELECT count(*), pg_is_in_recovery(), (SELECT count(*) FROM pg_stat_statements) FROM t").Scan(&rows, &standby, &statements))
	if rows != 50000 || !standby || statements == 0 {
		t.Errorf("the replica has %d rows and %d statements; standby: %v", rows, statements, standby)
	}
	if _, err := pgx.Connect(ctx, strings.Replace(p.PrimaryDSN, p.password, "guess", 1)); err == nil {
		t.Error("logged in without the password")
	}
	wantCleanClose(t, p.workspace)
}

func TestFailedStartLeavesNothing(t *testing.T) {
	slow.Skip(t)
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	if _, err := StartValkey(t.Context(), "--no-such-option", "1"); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Errorf("want the server's own complaint, got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := StartValkeyCluster(ctx, ValkeyOptions{Shards: 2}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(parent); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestMissingProgramSaysHowToInstallIt(t *testing.T) {
	wrappers := t.TempDir()
	check(t, os.WriteFile(filepath.Join(wrappers, "postgres"), []byte("#!/bin/sh\n"), 0o755))
	t.Setenv("PATH", wrappers)
	places := foldersOffPath
	foldersOffPath = nil
	defer func() { foldersOffPath = places }()
	_, valkeyErr := StartValkey(t.Context())
	_, postgresErr := StartPostgres(t.Context())
	for want, err := range map[string]error{"conda-forge valkey-server": valkeyErr, "conda-forge postgresql": postgresErr} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestKilledParentLeavesNothing(t *testing.T) {
	slow.Skip(t)
	const asParent = "CACHEDRILL_TEST_PARENT"
	if os.Getenv(asParent) != "" {
		v, err := StartValkey(t.Context())
		keep(t, v, err)
		p, err := StartPostgres(t.Context())
		keep(t, p, err)
		for _, w := range []*Workspace{v.workspace, p.workspace} {
			fmt.Printf("%q %s\n", w.Dir, strings.Trim(fmt.Sprint(pids(w)), "[]"))
		}
		time.Sleep(time.Minute)
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), asParent+"=1")
	output, err := parent.StdoutPipe()
	check(t, err)
	check(t, parent.Start())
	lines := bufio.NewScanner(output)
	started := map[string][]int{}
	for len(started) < 2 && lines.Scan() {
		line := strings.NewReader(lines.Text())
		var dir string
		if _, err := fmt.Fscanf(line, "%q", &dir); err != nil {
			t.Error(lines.Text())
		}
		for pid := 0; line.Len() > 0; started[dir] = append(started[dir], pid) {
			if _, err := fmt.Fscan(line, &pid); err != nil {
				break
			}
		}
	}
	check(t, parent.Process.Kill())
	_ = parent.Wait()
	if len(started) < 2 {
		t.Fatal("the servers did not start")
	}
	for dir, running := range started {
		if Poll(t.Context(), func() (bool, error) { return leftovers(dir, running) == nil, nil }) != nil {
			t.Errorf("left behind: %v", leftovers(dir, running))
		}
	}
}
