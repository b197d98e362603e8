# shellcheck shell=bash
# Hotels' pages on Sinatra, each made of three cached parts with their own lifetimes and queries:
#
#   Puma :28600 -> Valkey :28601
#               -> Sequel's pool -> PostgreSQL :28602

STACK_URL=http://127.0.0.1:28600/hotels/1
STACK_RUNS_OUT=database
STACK_TRAFFIC=(/hotels/%d 2000 1)

stack_install() {
	install_debian ruby-{sinatra,sequel,pg,redis} puma postgresql-15
	need_tools valkey
}

stack_start() {
	cp "$EXAMPLE/config.ru" "$STATE"
	start_postgres_primary 28602
	postgres_sql 28602 --file "$EXAMPLE/schema.sql"
	serve valkey 28601 valkey-server "${VALKEY_OPTIONS[@]}" --port 28601
	serve puma 28600 /usr/bin/puma --bind tcp://127.0.0.1:28600 --threads 128:128 --environment production
	await Sinatra curl --fail "$STACK_URL"
}

stack_stop() { halt puma valkey primary; }
