# shellcheck shell=bash
# What the example stacks share: installing packages, and starting and stopping servers on loopback.
#
# scripts/field sets these:
#   EXAMPLE         the stack's folder under examples/
#   INSTALLED       where downloads are kept between runs
#   STATE           this stack's data, logs and process ids
#   DRILL_PASSWORD  the password of every account in the stack

fail() {
	echo "field: $*" >&2
	exit 1
}

# await WHAT COMMAND... repeats the command until it succeeds, for up to two minutes.
await() {
	local what=$1 deadline=$((SECONDS + 120))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || fail "gave up waiting for $what; the logs are in $STATE"
		sleep 0.2
	done
}

# install_debian PACKAGE... installs those that are missing, and keeps their services from starting.
install_debian() (
	local package missing=() policy=/usr/sbin/policy-rc.d
	for package; do
		[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || fail "run this as root, or first: apt-get install --no-install-recommends ${missing[*]}"
	if [[ ! -e $policy ]]; then
		trap 'rm -f /usr/sbin/policy-rc.d' EXIT
		printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$policy"
	fi
	apt-get update
	DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
)

# No server runs as root. PostgreSQL would refuse to.
UNPRIVILEGED=(env)
((EUID != 0)) || UNPRIVILEGED=(setpriv --reuid nobody --regid nogroup --clear-groups)

unprivileged() { (cd "$STATE" && HOME=$STATE "${UNPRIVILEGED[@]}" "$@"); }

accepts() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# started_at tells a process from a later one with the same id. It prints nothing for one that has ended.
started_at() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }

# serve NAME PORT COMMAND... starts a server in a process group of its own, and waits for its port.
serve() {
	local name=$1 port=$2 pid
	shift 2
	! accepts "$port" || fail "port $port, which $name needs, is in use"
	(cd "$STATE" && HOME=$STATE exec setsid "${UNPRIVILEGED[@]}" "$@") </dev/null >>"$STATE/$name.log" 2>&1 &
	pid=$!
	disown "$pid"
	echo "$pid $(started_at "$pid")" >"$STATE.pids/$name"
	await "$name" accepts_or_ended "$port" "$pid"
	accepts "$port" || fail "$name did not start: $(tail -n 5 "$STATE/$name.log")"
}

accepts_or_ended() { accepts "$1" || [[ -z $(started_at "$2") ]]; }

# halt NAME... ends those servers that are running, with their children.
halt() {
	local name pid since tries
	for name; do
		[[ -f $STATE.pids/$name ]] || continue
		read -r pid since <"$STATE.pids/$name"
		if [[ -n $since && $(started_at "$pid") == "$since" ]]; then
			kill -TERM -- "-$pid" 2>/dev/null || true
			for ((tries = 0; tries < 100; tries++)); do
				[[ -n $(started_at "$pid") ]] || break
				sleep 0.1
			done
			kill -KILL -- "-$pid" 2>/dev/null || true
		fi
		rm "$STATE.pids/$name"
	done
}

# Valkey

VALKEY_OPTIONS=(--bind 127.0.0.1 --save '')

# PostgreSQL. Each stack has one database, "app", which belongs to the role "app". cachedrill is "drill".

postgres_sql() {
	local port=$1
	shift
	PGPASSWORD=$DRILL_PASSWORD psql --no-psqlrc --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 \
		--host 127.0.0.1 --port "$port" --username postgres --dbname app "$@"
}

serve_postgres() {
	serve "$1" "$2" postgres -D "$STATE/$1" -p "$2" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
		-c fsync=off -c shared_preload_libraries=pg_stat_statements
	await "$1" pg_isready --host 127.0.0.1 --port "$2"
}

start_postgres_primary() {
	local port=$1
	unprivileged initdb --pgdata primary --username postgres --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync
	serve_postgres primary "$port"
	postgres_sql "$port" --dbname postgres <<-SQL
		CREATE ROLE app LOGIN PASSWORD '$DRILL_PASSWORD';
		CREATE DATABASE app OWNER app;
		\\connect app
		CREATE EXTENSION pg_stat_statements;
		CREATE ROLE drill LOGIN PASSWORD '$DRILL_PASSWORD' IN ROLE pg_read_all_stats, pg_read_all_data;
		GRANT ALTER SYSTEM ON PARAMETER recovery_min_apply_delay TO drill;
		GRANT EXECUTE ON FUNCTION pg_reload_conf() TO drill;
	SQL
}

start_postgres_replica() {
	local port=$1 primary=$2
	PGPASSWORD=$DRILL_PASSWORD unprivileged pg_basebackup --host 127.0.0.1 --port "$primary" --username postgres \
		--pgdata replica --write-recovery-conf --checkpoint fast --no-sync
	serve_postgres replica "$port"
}

# MariaDB. Each stack has one database, "app", as above.

mariadb_sql() {
	local name=$1
	shift
	mariadb --no-defaults --socket "$STATE/$name.sock" --user root --batch --skip-column-names "$@"
}

# start_mariadb NAME PORT [OPTION...]
start_mariadb() {
	local name=$1 port=$2
	shift 2
	unprivileged mariadb-install-db --no-defaults --datadir="$STATE/$name" --skip-test-db --auth-root-socket-user="$(id -un)"
	serve "$name" "$port" mariadbd --no-defaults --datadir="$STATE/$name" --socket="$STATE/$name.sock" --skip-name-resolve \
		--bind-address=127.0.0.1 --port="$port" --server-id="$port" --innodb-flush-log-at-trx-commit=0 "$@"
	await "$name" mariadb_sql "$name" --execute 'DO 1'
}
