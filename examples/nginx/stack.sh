# shellcheck shell=bash
# A stock nginx cache, without proxy_cache_lock, before a slow origin that counts its requests:
#
#   nginx :28400 -> Toxiproxy :28401 (its API is :28402) -> origin.py :28403

STACK_URL=http://127.0.0.1:28400/forecasts/1
STACK_FINDS=herd

stack_install() {
	install_debian python3
	need_tools nginx toxiproxy
}

stack_start() {
	cp "$EXAMPLE"/{nginx.conf,origin.py} "$STATE"
	serve origin 28403 /usr/bin/python3 origin.py 28403
	serve toxiproxy 28402 toxiproxy-server -host 127.0.0.1 -port 28402
	curl --fail --silent --show-error http://127.0.0.1:28402/proxies \
		--json '{"name": "origin", "listen": "127.0.0.1:28401", "upstream": "127.0.0.1:28403"}'
	start_nginx
}

stack_mend() {
	halt nginx
	cp "$EXAMPLE/mended.conf" "$STATE"
	start_nginx
}

stack_data() { curl --fail --silent --show-error http://127.0.0.1:28403/all; }

stack_settings() { curl --fail --silent --show-error http://127.0.0.1:28402/proxies; }

stack_stop() { halt nginx toxiproxy origin; }

stack_drills() {
	drill stampede 1 herd
	truth "twenty visitors at once make twenty requests to the origin" burst_costs 20

	mend
	drill stampede 0 -
	truth "twenty visitors at once make one request to the origin" burst_costs 1
}

start_nginx() { serve nginx 28400 nginx -p "$STATE" -c nginx.conf -e stderr; }

origin_requests() { curl --fail --silent --show-error http://127.0.0.1:28403/metrics | cut -d' ' -f2; }

# burst_costs COUNT asks twenty times at once for a page that is not cached, and counts what reaches the origin.
burst_costs() {
	local before
	before=$(origin_requests)
	# curl does not send the fragment, so the twenty requests are the same.
	curl --fail --silent --parallel --parallel-immediate "$STACK_URL?$CONFIGURED#[1-20]"
	(($(origin_requests) - before == $1))
}
