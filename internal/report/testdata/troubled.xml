<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="flash-sale" tests="4" failures="1" errors="3" time="20.000">
  <testsuite name="flash-sale" tests="4" failures="1" errors="3" time="20.000" timestamp="2026-03-01T12:00:00">
    <testcase name="error_ratio ≤ 0.1%" classname="cachedrill.flash-sale" time="0">
      <error message="the run stopped at 20s" type="inconclusive">the run stopped at 20s&#xA;worst: 0% at 0–20s</error>
    </testcase>
    <testcase name="hit_ratio ≥ 85% every 1s (catalog, within 8s after shard-b)" classname="cachedrill.flash-sale" time="0">
      <error message="no samples" type="inconclusive">no samples&#xA;worst: no figure</error>
    </testcase>
    <testcase name="the run gave complete evidence" classname="cachedrill.flash-sale" time="0">
      <error message="the run stopped at 20s" type="inconclusive">the run stopped at 20s</error>
      <system-out>120,300 planned, 120,000 sent, 300 dropped, 0 errors</system-out>
    </testcase>
    <testcase name="every fault and write was undone" classname="cachedrill.flash-sale" time="0">
      <failure message="shard-b (kill-shard) may still be in force: its port is in use" type="not undone">shard-b (kill-shard) may still be in force: its port is in use&#xA;by hand: cd /srv/shard-1&#xA;valkey-server valkey.conf&#xA;key &#34;k7&#34; was not restored: status 503&#xA;by hand: set &#34;k7&#34; back to &#34;4900&#34;, as write route price does&#xA;key &#34;k8&#34; was not restored: timeout&#xA;by hand: delete &#34;k8&#34;, which did not exist before the run, as write route price does</failure>
    </testcase>
    <system-out>the replica could not be looked at</system-out>
  </testsuite>
</testsuites>
