# shellcheck shell=bash
# Debian's MediaWiki, unmodified, as a small wiki farm would run it:
#
#   Varnish :28100 -> nginx :28101 -> PHP-FPM :28102 -> memcached :28103
#                                                    -> MariaDB :28104 -> its replica :28105

STACK_URL=http://127.0.0.1:28100/wiki/Lighthouse_1
STACK_FINDS="stale-refill stale-edge"
MEDIAWIKI=/usr/share/mediawiki

stack_install() {
	install_debian mediawiki php8.2-{cli,fpm,mysql,curl,intl,mbstring,xml,apcu} mariadb-server memcached varnish
	need_tools nginx
}

stack_start() {
	cp "$EXAMPLE"/{LocalSettings.php,nginx.conf,php-fpm.conf,varnish.vcl} "$STATE"
	start_databases
	serve memcached 28103 memcached --listen 127.0.0.1 --port 28103
	create_wiki
	serve nginx 28101 nginx -p "$STATE" -c nginx.conf -e stderr
	start_php_and_varnish
}

stack_mend() {
	cp "$EXAMPLE/mended.php" "$STATE"
	halt varnish php
	start_php_and_varnish
}

# An edit and its restore are two more revisions, so this is the current text of each page.
stack_data() {
	mariadb_sql primary app --execute "
		SELECT page_namespace, page_title, old_text FROM page
		JOIN slots ON slot_revision_id = page_latest
		JOIN content ON content_id = slot_content_id
		JOIN text ON content_address = CONCAT('tt:', old_id)
		ORDER BY page_id"
}

stack_settings() { mariadb_sql replica --column-names --vertical --execute 'SHOW REPLICA STATUS' | grep -E 'SQL_Delay|_Running:'; }

stack_stop() { halt varnish nginx php memcached replica primary; }

stack_drills() {
	drill lag 1 stale-refill
	drill lag:without-lag 0 - --set 'chaos=[]' --set workloads.1.key=Lighthouse_2 --set workloads.2.key=Lighthouse_2
	truth "Varnish keeps the old text after the replica has caught up" stays_stale Lighthouse_3
	drill overwrite 2 "would replace all of text"
	drill flush:not-disposable 2 disposable --set cache.disposable=false
	log_in
	drill flush 0 -
	truth "the flush logged an editor out" not logged_in

	mend
	drill lag 0 -
	log_in
	drill flush 0 -
	truth "the editor is still logged in" logged_in
}

start_databases() {
	start_mariadb primary 28104 --log-bin=binlog
	start_mariadb replica 28105 --read-only
	mariadb_sql primary <<-SQL
		CREATE DATABASE app;
		CREATE USER app@'127.0.0.1' IDENTIFIED BY '$DRILL_PASSWORD', drill@'127.0.0.1' IDENTIFIED BY '$DRILL_PASSWORD',
			replica@'127.0.0.1' IDENTIFIED BY '$DRILL_PASSWORD';
		GRANT REPLICATION SLAVE ON *.* TO replica@'127.0.0.1';
		GRANT ALL ON app.* TO app@'127.0.0.1';
		GRANT BINLOG MONITOR, SLAVE MONITOR ON *.* TO app@'127.0.0.1';
		GRANT SELECT ON app.* TO drill@'127.0.0.1';
		GRANT DROP ON cachedrill.* TO drill@'127.0.0.1';
		GRANT PROCESS, BINLOG MONITOR, SLAVE MONITOR, REPLICATION SLAVE ADMIN ON *.* TO drill@'127.0.0.1';
	SQL
	mariadb_sql replica <<-SQL
		CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = 28104, MASTER_USER = 'replica',
			MASTER_PASSWORD = '$DRILL_PASSWORD', MASTER_USE_GTID = slave_pos;
		START REPLICA;
	SQL
}

caught_up() {
	local position
	position=$(mariadb_sql primary --execute 'SELECT @@gtid_binlog_pos')
	[[ $(mariadb_sql replica --execute "SELECT MASTER_GTID_WAIT('$position', 10)") == 0 ]]
}

maintenance() { MW_CONFIG_FILE=$STATE/LocalSettings.php unprivileged php "$MEDIAWIKI/maintenance/$1.php" "${@:2}"; }

create_wiki() {
	local n
	unprivileged mkdir installer articles
	# The installer fills the database. The settings that it writes are not used.
	MW_CONFIG_FILE=$STATE/installer/LocalSettings.php unprivileged php "$MEDIAWIKI/maintenance/install.php" \
		--confpath installer --dbserver 127.0.0.1:28104 --dbname app --dbuser app --dbpassfile password \
		--passfile password Lighthouses Keeper
	for n in {1..30}; do
		cat >"$STATE/articles/Lighthouse_$n.txt" <<-TEXT
			'''Lighthouse $n''' stands on a skerry north of [[Lighthouse $((n % 30 + 1))]]. Its lens came from Besançon.

			Visitors last year: $((41000 + 37 * n))

			== Signal ==
			Two white flashes & one red, "every $((n + 5)) seconds". The horn sounds when visibility is < 2 km.
		TEXT
	done
	await "the replica" caught_up
	maintenance importTextFiles --user Keeper "$STATE"/articles/*.txt
	maintenance runJobs
	await "the replica" caught_up
}

start_php_and_varnish() {
	MW_CONFIG_FILE=$STATE/LocalSettings.php serve php 28102 php-fpm8.2 --nodaemonize --prefix "$STATE" --fpm-config "$STATE/php-fpm.conf"
	serve varnish 28100 varnishd -F -n "$STATE/varnish" -a 127.0.0.1:28100 -T none -f "$STATE/varnish.vcl" -s malloc,32m
	await MediaWiki curl --fail "$STACK_URL"
	# A page is slow until it has been parsed once.
	curl --fail --silent --show-error 'http://127.0.0.1:28100/wiki/Lighthouse_[1-30]' >/dev/null
}

api() { curl --fail --silent --cookie "$STATE/cookies" --cookie-jar "$STATE/cookies" 'http://127.0.0.1:28101/api.php?format=json' "$@"; }

token() { api --data "action=query&meta=tokens&type=$1" | jq --raw-output ".query.tokens.$1token"; }

log_in() {
	rm -f "$STATE/cookies"
	api --data 'action=clientlogin&username=Keeper&loginreturnurl=http://127.0.0.1:28100/' \
		--data "password=$DRILL_PASSWORD" --data-urlencode "logintoken=$(token login)" >/dev/null
	logged_in || fail "curl could not log in to MediaWiki"
}

logged_in() { [[ $(api --data 'action=query&meta=userinfo' | jq --raw-output .query.userinfo.name) == Keeper ]]; }

delay_replica() { mariadb_sql replica --execute "STOP REPLICA; CHANGE MASTER TO MASTER_DELAY = $1; START REPLICA"; }

save() { api --data "action=edit&title=$1" --data-urlencode "text=$2" --data-urlencode "token=$(token csrf)" | grep -q Success; }

shows() { curl --fail --silent --user-agent visitor "http://127.0.0.1:$1/wiki/$2" | grep -c "$3" >/dev/null; }

# stays_stale PAGE is the lag drill with curl: an edit, a visit while the replica is behind, and another once it is not.
stays_stale() {
	local page=$1 text stale=false
	text=$(<"$STATE/articles/$page.txt")
	log_in
	delay_replica 3
	save "$page" "$text Closed for repairs."
	# The purge is sent just after the edit's reply.
	sleep 0.5
	shows 28100 "$page" Signal
	delay_replica 0
	await "the new text" shows 28101 "$page" 'Closed for repairs'
	sleep 3
	shows 28100 "$page" 'Closed for repairs' || stale=true
	curl --silent --head "http://127.0.0.1:28100/wiki/$page"
	save "$page" "$text" && caught_up && $stale
}
