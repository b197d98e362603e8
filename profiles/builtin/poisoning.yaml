version: 1
name: poisoning
description: One visitor's cart, currency, error page or header is served to the others
seed: 42
duration: 10s

# These pages depend on four things in the request: a cookie, Accept-Language, X-Forwarded-Host
# and X-Theme. With --naive the edge keys on the path alone, so whoever asks first decides what
# everybody sees, be it their cart, their currency, a script from their host or their error page.
#
# The defence puts all four in the key; leave one out, and it leaks. The other cure is to
# cache nothing personal at the edge, which a minimum TTL defeats:
#   --naive --set shop.pages.cache_control=private --set shop.pages.error_cache_control=private
#   the same, with --set shop.edge.min_ttl=1s
shop:
  warm: none
  pages:
    cache_control: "public, s-maxage=3"
    personal: [cart, currency, host, theme]
  edge:
    key: {cookies: [user], headers: [Accept-Language, X-Forwarded-Host, X-Theme]}
    error_ttl: 3s
    # nginx makes a collapsed request wait half a second, even for a reply that it cannot share.
    collapse: false

naive:
  shop.edge.key: {}

keys: {count: 20, format: "k${n}"}

# Each differs from an anonymous visitor in one thing.
personas:
  anna:
    headers: {Cookie: user=anna}
    private: [cart-of-anna]
  ben:
    headers: {Accept-Language: de}
    must_see: [{json: currency, equals: EUR}]
  cleo:
    headers: {X-Forwarded-Host: elsewhere.example}
    private: [elsewhere.example]
  dan:
    headers: {X-Theme: tartan}
    private: [no theme tartan]

workloads:
  - {name: anonymous, type: zipf, exponent: 0, read: edge, rate: 100/s}
  - {name: visitors, type: zipf, exponent: 0, read: edge, rate: 200/s, personas: [anna, ben, cleo]}
  - {name: odd-client, type: zipf, exponent: 0, read: edge-or-error, rate: 70/s, personas: [dan]}

assertions:
  - {metric: leaks, max: 0}
  # Only the odd client has earned its error page, and only its route expects one.
  - {metric: error_ratio, max: 0.5%}
  # Private pages all reach the origin, whose own cache must then spare the database.
  - {metric: db_demand, max: 20/s}
