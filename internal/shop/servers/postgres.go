package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// postgresSettings trade durability, which a temporary folder does not need, for speed.
var postgresSettings = []string{
	"listen_addresses=" + Loopback,
	"unix_socket_directories=",
	"shared_preload_libraries=pg_stat_statements",
	"max_connections=300",
	"fsync=off",
	"full_page_writes=off",
	"hot_standby_feedback=on",
}

// Postgres is a primary and its streaming replica, with pg_stat_statements installed.
type Postgres struct {
	// PrimaryDSN and ReplicaDSN are URLs that log in as a superuser.
	PrimaryDSN, ReplicaDSN string

	workspace *Workspace
	programs  string
	// password keeps the machine's other users from becoming a superuser, who can run commands.
	password string
	// restarts has the way to restart each server, by its DSN.
	restarts map[string]func(context.Context) error
}

// StartPostgres returns once the replica has caught up with the primary.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	// SIGQUIT is PostgreSQL's immediate shutdown. Unlike SIGKILL, it frees shared memory.
	w, err := newWorkspace("postgres", unprivileged(), syscall.SIGQUIT)
	if err != nil {
		return nil, err
	}
	p := &Postgres{workspace: w, password: rand.Text(), restarts: map[string]func(context.Context) error{}}
	for _, stage := range []func(context.Context) error{p.choosePrograms, p.startPrimary, p.startReplica, p.WaitForReplay} {
		if err := stage(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("starting PostgreSQL: %w", err), w.Close())
		}
	}
	return p, nil
}

// choosePrograms takes the first installation that the workspace's owner can run.
func (p *Postgres) choosePrograms(ctx context.Context) error {
	var refusals []string
	for _, folder := range postgresFolders() {
		_, err := p.workspace.Run(ctx, filepath.Join(folder, "postgres"), "--version")
		if err == nil || ctx.Err() != nil {
			p.programs = folder
			return err
		}
		refusals = append(refusals, err.Error())
	}
	reasons := strings.Join(refusals, ", ")
	switch owner := p.workspace.owner; {
	case len(refusals) == 0:
		return errors.New("found no folder with postgres, initdb and pg_basebackup; " + postgresHint())
	case owner != nil:
		return fmt.Errorf("it refuses to run as root, and user %s cannot run it (%s); move it where every user can read it, or %s",
			owner.name, reasons, postgresHint())
	default:
		return fmt.Errorf("no installation runs (%s); %s", reasons, postgresHint())
	}
}

func (p *Postgres) run(ctx context.Context, program string, args ...string) error {
	_, err := p.workspace.Run(ctx, filepath.Join(p.programs, program), args...)
	return err
}

func (p *Postgres) startPrimary(ctx context.Context) error {
	if err := p.workspace.WriteSecret("password", p.password); err != nil {
		return err
	}
	err := p.run(ctx, "initdb", "--pgdata=primary", "--username=postgres", "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return err
	}
	p.PrimaryDSN, err = p.serve(ctx, "primary")
	if err != nil {
		return err
	}
	primary, err := pgx.Connect(ctx, p.PrimaryDSN)
	if err != nil {
		return err
	}
	defer func() { _ = primary.Close(ctx) }()
	_, err = primary.Exec(ctx, "CREATE "+control.QueryMark+" EXTENSION pg_stat_statements")
	return err
}

func (p *Postgres) startReplica(ctx context.Context) (err error) {
	p.ReplicaDSN, err = p.startStandby(ctx, "replica")
	return err
}

// AddDelayedStandby starts one more replica, which applies each commit only after the delay, and returns its DSN.
func (p *Postgres) AddDelayedStandby(ctx context.Context, delay time.Duration) (string, error) {
	dsn, err := p.startStandby(ctx, "delayed", fmt.Sprintf("recovery_min_apply_delay=%dms", delay.Milliseconds()))
	if err != nil {
		return "", fmt.Errorf("starting a second PostgreSQL replica: %w", err)
	}
	return dsn, nil
}

// AddStandby starts one more replica, with name as its slot and its cluster_name, and returns its DSN.
func (p *Postgres) AddStandby(ctx context.Context, name string, settings ...string) (string, error) {
	return p.startStandby(ctx, name, append([]string{"cluster_name=" + name}, settings...)...)
}

func (p *Postgres) startStandby(ctx context.Context, folder string, settings ...string) (dsn string, err error) {
	// The password goes through a file, because anyone can read a command line.
	if err := p.workspace.WriteSecret("pgpass", "*:*:*:*:"+p.password); err != nil {
		return "", err
	}
	source := strings.Replace(p.PrimaryDSN, ":"+p.password, "", 1) + "&passfile=pgpass"
	err = p.run(ctx, "pg_basebackup", "--pgdata="+folder, "--dbname="+source, "--no-password",
		"--write-recovery-conf", "--create-slot", "--slot="+folder, "--checkpoint=fast", "--no-sync")
	if err != nil {
		return "", err
	}
	// The replica looks for that file in its own folder.
	if err := p.workspace.WriteSecret(filepath.Join(folder, "pgpass"), "*:*:*:*:"+p.password); err != nil {
		return "", err
	}
	return p.serve(ctx, folder, settings...)
}

func (p *Postgres) serve(ctx context.Context, folder string, settings ...string) (dsn string, err error) {
	err = p.workspace.OnFreePorts(1, func(ports []int) error {
		args := []string{"-D", folder, "-p", strconv.Itoa(ports[0])}
		for _, setting := range slices.Concat(postgresSettings, settings) {
			args = append(args, "-c", setting)
		}
		var server *Process
		start := func(ctx context.Context) (err error) {
			server, err = p.workspace.Start(folder, filepath.Join(p.programs, "postgres"), args...)
			if err != nil {
				return err
			}
			return server.AwaitLog(ctx, "database system is ready to accept")
		}
		dsn = fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", p.password, Address(ports[0]))
		p.restarts[dsn] = func(ctx context.Context) error { return errors.Join(server.End(syscall.SIGINT), start(ctx)) }
		return start(ctx)
	})
	return dsn, err
}

// Restart shuts down the server with this DSN, and starts it again on the same port.
func (p *Postgres) Restart(ctx context.Context, dsn string) error { return p.restarts[dsn](ctx) }

// WaitForReplay returns once the replica has applied all that the primary has committed.
func (p *Postgres) WaitForReplay(ctx context.Context) error {
	primary, err := pgx.Connect(ctx, p.PrimaryDSN)
	if err != nil {
		return err
	}
	defer func() { _ = primary.Close(ctx) }()
	replica, err := pgx.Connect(ctx, p.ReplicaDSN)
	if err != nil {
		return err
	}
	defer func() { _ = replica.Close(ctx) }()

	// The comments keep these statements out of db_qps.
	var position string
	if err := primary.QueryRow(ctx, "SELECT "+control.QueryMark+" pg_current_wal_flush_lsn()::text").Scan(&position); err != nil {
		return err
	}
	err = Poll(ctx, func() (applied bool, err error) {
		err = replica.QueryRow(ctx, "SELECT "+control.QueryMark+" pg_last_wal_replay_lsn() >= $1::pg_lsn", position).Scan(&applied)
		return applied, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the replica to catch up: %w", err)
	}
	return nil
}

// Close ends the servers and removes their folder. It is safe to repeat.
func (p *Postgres) Close() error { return p.workspace.Close() }
