package edge

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// nginxBlock has two servers on one port. Visitors reach the first, which caches. It fetches through the
// second, which does what nginx cannot do to its own upstream's replies before it caches them:
//
//   - It applies the edge's rules to Cache-Control, and passes the original under another name.
//   - It hangs up on a 5xx. nginx honours stale-if-error only for a connection that fails,
//     and proxy_cache_use_stale, which does cover statuses, ignores the directive's time limit.
const nginxBlock = `access_log off;
keepalive_requests 1000000;
map_hash_bucket_size 512;
proxy_http_version 1.1;
proxy_next_upstream off;
proxy_cache_path cache keys_zone=pages:{zone}k max_size={disk}k inactive=1d use_temp_path=off;
upstream origin { server {origin}; keepalive 64; }
upstream rules { server 127.0.0.1:{port}; keepalive 64; }
map $request_uri $path_as_sent { "~^([^?]*)" $1; }
map $upstream_http_cache_control $obeyed {
  default $upstream_http_cache_control;
{rules}}
server {
  listen 127.0.0.1:{port} default_server backlog=4096;
  location / { return 404; }
  location /p/ {
    if ($request_method !~ ^(GET|HEAD)$) { return 405; }
    proxy_pass http://rules;
    proxy_set_header Host rules.invalid;
    proxy_set_header Connection "";
    proxy_cache pages;
    proxy_cache_key "{key}";
    proxy_cache_background_update on;
    proxy_ignore_headers Vary;
    proxy_hide_header X-Cache;
    proxy_hide_header Cache-Control;
    proxy_hide_header X-Sent-Cache-Control;
    add_header Cache-Control $upstream_http_x_sent_cache_control always;
    add_header ` + statusHeader + ` $upstream_cache_status always;
{settings}  }
}
server {
  listen 127.0.0.1:{port};
  server_name rules.invalid;
  location /p/ {
    proxy_pass http://origin;
    proxy_set_header Connection "";
    proxy_hide_header Cache-Control;
    proxy_pass_header ` + DoNotKeepHeader + `;
    add_header Cache-Control $obeyed always;
    add_header X-Sent-Cache-Control $upstream_http_cache_control always;
    proxy_intercept_errors on;
    error_page 500 502 503 504 = @hang_up;
  }
  location @hang_up { return 444; }
}
`

// NginxBlock returns the directives, for an http block, of an edge on the given loopback port.
// origin is a host and port. The configurations must have passed the shop's Validate.
func NginxBlock(config shop.EdgeConfig, pages shop.PageConfig, origin string, port int) string {
	// Each key takes 128 bytes of shared memory, and each small reply a block of the disk.
	const zoneOverhead, entriesPerKB, blockKB = 64, 4, 4
	var rules strings.Builder
	seen := []string{""}
	for _, sent := range pages.CacheControls() {
		// nginx compares without regard to case, and refuses a value that is listed twice.
		if lower := strings.ToLower(sent); !slices.Contains(seen, lower) && effectiveCacheControl(&config, sent) != sent {
			seen = append(seen, lower)
			// The backslash keeps a directive from being read as a keyword of map.
			fmt.Fprintf(&rules, "  \"\\%s\" \"%s\";\n", sent, effectiveCacheControl(&config, sent))
		}
	}
	return strings.NewReplacer(
		"{zone}", fmt.Sprint(zoneOverhead+config.MaxEntries/entriesPerKB), "{disk}", fmt.Sprint(blockKB*(config.MaxEntries+1)),
		"{origin}", origin, "{port}", fmt.Sprint(port), "{rules}", rules.String(),
		"{key}", nginxKey(config.Key), "{settings}", nginxSettings(config),
	).Replace(nginxBlock)
}

func nginxKey(config shop.EdgeKey) string {
	parts := []string{"$path_as_sent"}
	if config.Query {
		parts = append(parts, "$args")
	}
	for _, name := range config.Headers {
		parts = append(parts, headerVariable(name))
	}
	for _, name := range config.Cookies {
		parts = append(parts, "$cookie_"+name)
	}
	return strings.Join(parts, `\n`)
}

func headerVariable(name string) string {
	return "$http_" + strings.ToLower(strings.ReplaceAll(name, "-", "_"))
}

func nginxSettings(config shop.EdgeConfig) string {
	var lines strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&lines, "    "+format+";\n", args...) }
	if config.Collapse {
		add("proxy_cache_lock on")
		add("proxy_cache_lock_timeout %ds", maxCollapseWait/time.Second)
	}
	if config.MinTTL > 0 {
		add("proxy_cache_valid 200 %ds", config.MinTTL/time.Second)
	}
	if config.ErrorTTL > 0 {
		for _, status := range keptErrors {
			add("proxy_cache_valid %d %ds", status, config.ErrorTTL/time.Second)
		}
	}
	if config.Purge {
		add("proxy_cache_bypass %s", headerVariable(PurgeHeader))
	}
	return lines.String()
}
