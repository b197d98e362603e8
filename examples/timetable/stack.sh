# shellcheck shell=bash
# Departure boards on Flask, with many threads and a small pool of connections:
#
#   Gunicorn :28500 -> Valkey :28501
#                   -> psycopg's pool -> PostgreSQL :28502

STACK_URL=http://127.0.0.1:28500/stations/1/departures
STACK_RUNS_OUT=database
STACK_TRAFFIC=(/stations/%d/departures 3000 0.9)

stack_install() {
	install_debian python3-{flask,psycopg,psycopg-pool,redis} gunicorn postgresql-15
	need_tools valkey
}

stack_start() {
	cp "$EXAMPLE/app.py" "$STATE"
	start_postgres_primary 28502
	postgres_sql 28502 --file "$EXAMPLE/schema.sql"
	serve valkey 28501 valkey-server "${VALKEY_OPTIONS[@]}" --port 28501
	serve flask 28500 /usr/bin/gunicorn --bind 127.0.0.1:28500 --threads 100 app:app
	await Flask curl --fail "$STACK_URL"
}

stack_stop() { halt flask valkey primary; }
