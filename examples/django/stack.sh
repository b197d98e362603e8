# shellcheck shell=bash
# A bicycle shop on Debian's Django, with the stock admin and cache layer:
#
#   Gunicorn :28200 -> Valkey :28201, for the cache, the sessions and an RQ queue
#                   -> PostgreSQL :28202 -> its replica :28203

STACK_URL=http://127.0.0.1:28200/bicycles/1/
STACK_RUNS_OUT=servers
STACK_TRAFFIC=(/bicycles/%d/ 200 1)
STACK_CPU_BOUND=django

stack_install() {
	install_debian python3-{django,django-redis,psycopg2,rq} gunicorn postgresql-15
	need_tools valkey
}

stack_start() {
	cp -r "$EXAMPLE/catalogue" "$STATE"
	start_postgres_primary 28202
	serve valkey 28201 valkey-server "${VALKEY_OPTIONS[@]}" --port 28201
	manage migrate --run-syncdb
	manage shell --command 'from catalogue import seed; seed.database()'
	start_postgres_replica 28203 28202
	start_django
}

stack_mend() {
	halt django
	cat "$EXAMPLE/mended.py" >>"$STATE/catalogue/settings.py"
	valkey-cli -p 28201 flushall
	start_django
}

stack_data() { postgres_sql 28202 --command 'TABLE catalogue_bicycle ORDER BY id'; }

stack_stop() { halt django valkey replica primary; }

stack_drills() {
	drill price 1 refill-race
	drill price:without-lag 0 - --set 'chaos=[]'
	truth "a price that is saved while the replica is behind stays old" price_stays_old
	drill leak 1 wrong-persona
	log_in first
	truth "a stranger is shown a customer's page" leaks_to_stranger
	drill flush:no-key 2 disposable --set 'cache={url: "redis://127.0.0.1:28201/0"}'
	drill flush 0 -
	truth "the login and the queue are still there" login_and_queue_in 0
	drill flush:disposable 0 - --set cache.disposable=true
	truth "the login and the queue are lost" login_and_queue_lost

	mend
	drill price 0 -
	truth "a price that is saved while the replica is behind shows" not price_stays_old
	drill leak 0 -
	log_in first
	truth "a stranger is not shown a customer's page" not leaks_to_stranger
	drill flush:disposable 0 - --set cache.disposable=true
	truth "the login and the queue are still there" login_and_queue_in 1
}

# Debian's packages are for Debian's Python, which may not be the first on PATH.
manage() { unprivileged /usr/bin/python3 -m django "$@" --settings catalogue.settings; }

start_django() {
	manage shell --command 'from catalogue import seed; seed.queue()'
	serve django 28200 /usr/bin/gunicorn --bind 127.0.0.1:28200 --workers 2 --threads 4 \
		--env DJANGO_SETTINGS_MODULE=catalogue.settings 'django.core.wsgi:get_wsgi_application()'
	await Django curl --fail "$STACK_URL"
}

browse() { curl --fail --silent --cookie "$STATE/cookies" --cookie-jar "$STATE/cookies" "http://127.0.0.1:28200$1" "${@:2}"; }

log_in() {
	local csrf
	rm -f "$STATE/cookies"
	csrf=$(browse /admin/login/ | sed -n 's/.*name="csrfmiddlewaretoken" value="\([^"]*\)".*/\1/p')
	browse /admin/login/ --data "username=$1&password=$DRILL_PASSWORD&csrfmiddlewaretoken=$csrf" >/dev/null
	logged_in || fail "curl could not log in to Django"
}

logged_in() { [[ $(browse /admin/ --output /dev/null --write-out '%{http_code}') == 200 ]]; }

queued_in() { valkey-cli -p 28201 -n "$1" llen rq:queue:invoices; }

login_and_queue_in() { logged_in && (($(queued_in "$1") == 12)); }

login_and_queue_lost() { ! logged_in && (($(queued_in 0) == 0)); }

set_price() {
	manage shell --command "from catalogue.models import Bicycle; b = Bicycle.objects.get(pk=100); b.price = '$1'; b.save()"
}

replica_has() { [[ $(postgres_sql 28203 --command 'SELECT price FROM catalogue_bicycle WHERE id = 100') == "$1" ]]; }

price_stays_old() {
	local page
	postgres_sql 28203 --command 'SELECT pg_wal_replay_pause()'
	set_price 1.00
	browse /bicycles/100/
	postgres_sql 28203 --command 'SELECT pg_wal_replay_resume()'
	await "the replica" replica_has 1.00
	page=$(browse /bicycles/100/) || fail "Django did not answer"
	set_price 3249.95
	[[ $page == *3,249.95* ]]
}

leaks_to_stranger() {
	[[ $(browse /offers/200/) == *first@* ]] || fail "the customer was not greeted"
	[[ $(curl --fail --silent http://127.0.0.1:28200/offers/200/) == *first@* ]]
}
