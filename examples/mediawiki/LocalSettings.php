<?php
// stack.sh copies this file beside the stack's data, which is where __DIR__ leads.
$password = trim( file_get_contents( __DIR__ . '/password' ) );

$wgSitename = 'Lighthouses';
$wgServer = 'http://127.0.0.1:28100';
$wgScriptPath = '';
$wgArticlePath = '/wiki/$1';
$wgSecretKey = hash( 'sha256', $password );
$wgCacheDirectory = __DIR__ . '/messages';
$wgEnableEmail = false;
$wgGroupPermissions['*']['edit'] = false;
wfLoadSkin( 'Vector' );

// Reads go to the replica.
$wgDBname = 'app';
$login = [ 'type' => 'mysql', 'dbname' => 'app', 'user' => 'app', 'password' => $password ];
$wgDBservers = [
	$login + [ 'host' => '127.0.0.1:28104', 'load' => 0 ],
	$login + [ 'host' => '127.0.0.1:28105', 'load' => 1 ],
];

// Sessions follow the main cache unless they are told otherwise.
$wgMainCacheType = CACHE_MEMCACHED;
$wgMemCachedServers = [ '127.0.0.1:28103' ];

// An edit purges the page from Varnish.
$wgUseCdn = true;
$wgCdnServers = [ '127.0.0.1:28100' ];

if ( is_file( __DIR__ . '/mended.php' ) ) {
	require __DIR__ . '/mended.php';
}
