<?php
// A page that Varnish fetched while the replica was behind now lasts two seconds, and not five hours.
$wgCdnMaxAge = 2;

// Logins outlive memcached.
$wgSessionCacheType = CACHE_DB;
