vcl 4.1;

backend nginx {
    .host = "127.0.0.1:28101";
}

# Varnish's built-in rules follow this one, and pass any request with a cookie to MediaWiki.
sub vcl_recv {
    if (req.method == "PURGE") {
        return (purge);
    }
}
