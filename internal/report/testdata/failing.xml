<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="flash-sale" tests="10" failures="2" errors="0" time="40.000">
  <testsuite name="flash-sale" tests="10" failures="2" errors="0" time="40.000" timestamp="2026-03-01T12:00:00">
    <testcase name="stale_window ≤ 1s" classname="cachedrill.flash-sale" time="0">
      <failure message="&#34;k7&#34; still returned &#34;4900&#34; 7.99s after &#34;3900&#34; was written" type="fail">&#34;k7&#34; still returned &#34;4900&#34; 7.99s after &#34;3900&#34; was written&#xA;worst: at least 7.99s at 10.01–18s&#xA;it healed only when shard-b removed the entry&#xA;No clear cause&#xA;replies on &#34;product&#34; do not say whether they were hits&#xA;To settle it, set target.reads.product.hit: it would tell a refill from a kept copy&#xA;To settle it, set cache.ttl: it would tell an expiry from a late invalidation&#xA;To settle it, set cache.key: it would show whether the entry is the one from before the write</failure>
    </testcase>
    <testcase name="db_demand ≤ 1,000/s every 1s" classname="cachedrill.flash-sale" time="0">
      <failure message="db_demand reached 5,480/s" type="fail">db_demand reached 5,480/s&#xA;worst: 5,480/s at 19–20s&#xA;11 of 40 intervals broke the bound</failure>
    </testcase>
    <testcase name="error_ratio ≤ 0.1%" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 0% at 0–40s</system-out>
    </testcase>
    <testcase name="hit_ratio ≥ 95% every 1s (catalog, to 8s)" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 98.1% at 3–4s</system-out>
    </testcase>
    <testcase name="degraded_ratio ≤ 1% (to 8s)" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 0.02% at 0–8s</system-out>
    </testcase>
    <testcase name="hit_ratio ≥ 85% every 1s (catalog, within 8s after shard-b)" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 91.2% at 30–31s</system-out>
    </testcase>
    <testcase name="latency p99 ≤ 100ms (except shard-b)" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 23ms at 0–40s</system-out>
    </testcase>
    <testcase name="db_qps ≤ 1,000/s every 1s" classname="cachedrill.flash-sale" time="0">
      <system-out>the bound held&#xA;worst: 775/s at 34–35s</system-out>
    </testcase>
    <testcase name="the run gave complete evidence" classname="cachedrill.flash-sale" time="0">
      <system-out>240,000 planned, 239,600 sent, 400 dropped, 3,800 errors</system-out>
    </testcase>
    <testcase name="every fault and write was undone" classname="cachedrill.flash-sale" time="0"></testcase>
  </testsuite>
</testsuites>
