# shellcheck shell=bash
# Directus from npm, unmodified, with its response cache on and purged by every write:
#
#   Directus :28300 -> Valkey :28301, which a supervisor restarts
#                   -> Toxiproxy :28302 (its API is :28303) -> PostgreSQL :28304

STACK_URL=http://127.0.0.1:28300/items/recipes/1
STACK_FINDS=refill-race
DIRECTUS=$INSTALLED/directus
# The "directus" command would first ask npm for updates.
DIRECTUS_COMMAND=("$DIRECTUS/node/bin/node" --env-file .env "$DIRECTUS/node_modules/@directus/api/dist/cli/run.js")

stack_install() {
	install_debian postgresql-15 g++ make python3
	need_tools valkey toxiproxy
	[[ -e $DIRECTUS/complete ]] || install_directus
}

stack_start() {
	cat "$EXAMPLE/settings.env" - >"$STATE/.env" <<-ENV
		SECRET=string:$DRILL_PASSWORD$DRILL_PASSWORD
		DB_PASSWORD=string:$DRILL_PASSWORD
		ADMIN_PASSWORD=string:$DRILL_PASSWORD
	ENV
	start_postgres_primary 28304
	serve valkey 28301 bash -c 'while :; do valkey-server "$@"; sleep 6; done' supervisor "${VALKEY_OPTIONS[@]}" --port 28301
	serve toxiproxy 28303 toxiproxy-server -host 127.0.0.1 -port 28303
	curl --fail --silent --show-error http://127.0.0.1:28303/proxies \
		--json '{"name": "postgres", "listen": "127.0.0.1:28302", "upstream": "127.0.0.1:28304"}'
	postgres_sql 28304 --file "$EXAMPLE/recipes.sql"
	unprivileged mkdir uploads extensions
	echo {} >"$STATE/package.json"
	unprivileged "${DIRECTUS_COMMAND[@]}" bootstrap
	# Without revisions. To keep one, a write would read the whole row too, and be as slow as the read that it races.
	postgres_sql 28304 --command "INSERT INTO directus_collections (collection, accountability) VALUES ('recipes', 'activity')"
	start_directus
}

stack_mend() {
	halt directus
	cat "$EXAMPLE/mended.env" >>"$STATE/.env"
	valkey-cli -p 28301 flushall
	start_directus
}

# The JSON column is printed with its types, so "4" differs from 4.
stack_data() { postgres_sql 28304 --command 'SELECT id, title, minutes, facts::jsonb, md5(method) FROM recipes ORDER BY id'; }

stack_settings() { toxics '' && valkey-cli -p 28301 ping; }

stack_stop() { halt directus toxiproxy valkey primary; }

stack_drills() {
	drill types 0 -
	drill race 1 refill-race
	truth "a slow read puts an old row in the cache, where it stays" race_leaves_old_row
	drill kill 1 dead-shard
	truth "a read hangs while Valkey is down" not answers_without_valkey

	mend
	drill race 0 -
	truth "the old row is gone within 4s" not race_leaves_old_row
	drill kill 0 -
	truth "a read is answered while Valkey is down" answers_without_valkey
}

install_directus() (
	echo "directus: fetching Node and Directus, and compiling; this takes minutes, once" >&2
	command -v micromamba >/dev/null || fail "Directus needs Node 22, which Debian 12 lacks; put micromamba on PATH to get it"
	[[ -x $DIRECTUS/node/bin/node ]] || micromamba create --yes --root-prefix "$INSTALLED/mamba" --prefix "$DIRECTUS/node" \
		--override-channels --channel conda-forge nodejs=22
	PATH=$DIRECTUS/node/bin:$PATH
	cd "$DIRECTUS"
	# Install scripts would download binaries from outside the registry. Only one package has to be compiled instead.
	npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel error directus@11.17.4
	# It runs the scripts of flows, which no drill uses, so it is not worth optimising.
	CXXFLAGS="-O0 -I$DIRECTUS/node/include" LDFLAGS=-L$DIRECTUS/node/lib \
		node node/lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js rebuild --jobs max \
		--directory node_modules/isolated-vm --nodedir "$DIRECTUS/node" 2>&1
	touch complete
)

start_directus() {
	serve directus 28300 "${DIRECTUS_COMMAND[@]}" start
	await Directus log_in
	api /items/recipes/1
}

log_in() {
	TOKEN=$(curl --fail --silent http://127.0.0.1:28300/auth/login \
		--json "{\"email\": \"cook@example.com\", \"password\": \"$DRILL_PASSWORD\"}" | jq --raw-output .data.access_token)
}

api() { curl --fail --silent --show-error --oauth2-bearer "$TOKEN" "http://127.0.0.1:28300$1" "${@:2}"; }

set_minutes() { api "/items/recipes/$1?fields=id" --request PATCH --json "{\"minutes\": $2}"; }

minutes() { api "/items/recipes/$1" | jq .data.minutes; }

toxics() { curl --fail --silent --show-error "http://127.0.0.1:28303/proxies/postgres/toxics$1" "${@:2}"; }

# The race with curl: a read of the long recipe is under way when a write comes and purges the cache.
race_leaves_old_row() {
	local original seen reader
	log_in
	original=$(minutes 100)
	set_minutes 100 "$original"
	toxics '' --json '{"name": "narrow", "type": "bandwidth", "attributes": {"rate": 200}}'
	minutes 100 &
	reader=$!
	sleep 0.5
	set_minutes 100 999
	wait "$reader"
	toxics /narrow --request DELETE
	sleep 4
	seen=$(minutes 100)
	set_minutes 100 "$original"
	[[ $seen =~ ^(220|999)$ ]] || fail "Directus answered \"$seen\""
	[[ $seen == "$original" ]]
}

answers_without_valkey() {
	local status=0
	log_in
	valkey-cli -p 28301 shutdown nosave
	api /items/recipes/1 --max-time 3 || status=$?
	((status == 0 || status == 28)) || fail "the read neither succeeded nor timed out: curl exited with $status"
	await Valkey accepts 28301
	await Directus api /items/recipes/1
	return "$status"
}
