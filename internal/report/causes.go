package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// Cause is a likely cause in words. Pipelines read its fields in summary.json.
type Cause struct {
	Kind diagnose.Kind `json:"kind"`
	// Summary is one sentence, without a capital or a full stop.
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Defences []string `json:"defences"`
}

// wordCause returns nil for nil.
func wordCause(c *diagnose.Cause) *Cause {
	if c == nil {
		return nil
	}
	worded := &Cause{c.Kind, wordFinding(c.Summary), each(c.Evidence, wordFinding), c.Defences}
	if c.Sustained {
		worded.Summary += sustainedItself
	}
	if c.Trigger.Claim != diagnose.NoClaim {
		worded.Evidence = slices.Insert(worded.Evidence, 0, triggerLabel+wordFinding(c.Trigger))
	}
	return worded
}

const (
	likelyCause     = "Likely cause: "
	triggerLabel    = "the trigger: "
	sustainedItself = "; the overload then sustained itself"
)

// lines tells a cause in full. Nil has no lines.
func (c *Cause) lines() []string {
	if c == nil {
		return nil
	}
	lines := append([]string{causeHeading(c.Summary, c.Kind)}, c.Evidence...)
	if len(c.Defences) > 0 {
		lines = append(lines, "Fix: "+strings.Join(c.Defences, "; "))
	}
	return lines
}

// wordFinding fills in the phrase of a finding's claim. Braces in a key or a value stay as they are.
func wordFinding(f diagnose.Finding) string {
	rate, baseRate, percent := units.Count(f.Rate)+"/s", units.Count(f.BaseRate)+"/s", fmt.Sprint(f.Percent, "%")
	change, share, length := rate+" "+between(f.Span), percent+" of them", units.Duration(f.Length)
	if f.Compared {
		change, share = change+", against "+baseRate+" when healthy", percent+" of the rise"
	}
	if f.AtLeast {
		length = "at least " + length
	}
	return strings.NewReplacer(
		"{key}", strconv.Quote(f.Key), "{short key}", fmt.Sprintf("%.80q", f.Key),
		"{route}", strconv.Quote(f.Route), "{bare route}", f.Route, "{behind}", strconv.Quote(f.Behind),
		"{old}", fmt.Sprintf("%q", f.Old), "{new}", fmt.Sprintf("%q", f.New),
		"{name}", f.Name, "{fault}", wordFault(f.Fault),
		"{written}", units.Moment(f.Written), "{at}", units.Moment(f.At), "{until}", units.Moment(f.Until),
		"{span}", between(f.Span), "{length}", length,
		"{usual}", units.Duration(f.Usual), "{of}", units.Count(f.Of), "{other}", f.Behind,
		"{n}", fmt.Sprint(f.Count), "{count}", units.Count(f.Count),
		"{rate}", rate, "{base rate}", baseRate, "{change}", change,
		"{percent}", percent, "{base percent}", fmt.Sprint(f.BasePercent, "%"), "{share}", share,
	).Replace(claimPhrases[f.Claim])
}

// wordFault gives only the name of a fault without a type.
func wordFault(f diagnose.Fault) string {
	if f.Type == "" {
		return fmt.Sprintf("step %q", f.Name)
	}
	when := between(f.Acted)
	if f.Acted.To-f.Acted.From < 200*time.Millisecond {
		when = "at " + units.Moment(f.Acted.From)
	}
	return fmt.Sprintf("step %q (%s) %s", f.Name, f.Type, when)
}

func between(span results.Span) string {
	return "from " + units.Moment(span.From) + " to " + units.Moment(span.To)
}

var claimPhrases = [diagnose.Claims]string{
	diagnose.ReadRate:          "reads: {change}",
	diagnose.HitRate:           "hits: {change}",
	diagnose.MissRate:          "misses: {change}",
	diagnose.MissOrFailureRate: "missed or failed reads: {change}",
	diagnose.OtherMissRate:     "misses of other reads: {change}",
	diagnose.VariedMissRate:    "misses of reads with a varying query: {change}",
	diagnose.SlowRate:          "reads slower than {length}: {change}",
	diagnose.NotFoundRate:      `"not found" for keys that exist: {change}`,
	diagnose.SignalRate:        "{name}: {change}",

	diagnose.AbsentIDsPass:     "reads of many different ids that do not exist get past the cache",
	diagnose.AbsentIDsRepeat:   "ids that do not exist are asked for again and again, and the cache does not remember that",
	diagnose.AbsentShare:       "ids that do not exist make up {share}",
	diagnose.AbsentShareAndKey: "ids that do not exist make up {share}; {key} missed at least {rate}",
	diagnose.ColdAfterFault:    "the cache was cold after {fault}, and had to refill from the database",
	diagnose.ColdAtStart:       "the cache was cold when the run began, and had to fill from the database",
	diagnose.HitsGrew:          "{percent} of the first {n} reads were hits, and {base percent} by the end",
	diagnose.NodeDown:          "a cache node was down in {fault}, and its keys could not be served from the cache",
	diagnose.CacheCallsFailed:  "calls to the cache failed, as when a node is down",
	diagnose.HerdOnKey:         "a herd on one key: while {key} is out of the cache, all its readers miss together",
	diagnose.KeyMisses:         "{key} alone missed at least {n} times, {share}",
	diagnose.KeyWasSlow:        "{count} reads of {key} took over {length}, and {of} of all other reads did",
	diagnose.KeyLoadsShard:     "one key, {key}, is so popular that the shard which holds it takes much of the traffic",
	diagnose.BusiestShard:      "the busiest shard took {percent} of the cache's traffic {span}",
	diagnose.KeyReads:          "{key} alone was at least {percent} of all reads, {rate}",
	diagnose.KeysLeftTogether:  "many keys left the cache at once, as when entries that were filled together expire together",
	diagnose.KeysExpired:       "many keys expired at once, after {fault}",
	diagnose.KeysWritten:       "many keys left the cache at once, after {count} writes that may have invalidated them",
	diagnose.MissesSpread:      "the misses are spread over many keys: the most missed has about {percent} of them",
	diagnose.ScanMisses:        "a scan reads keys that the cache does not hold, one after another",
	diagnose.ScanEvicted:       "a scan filled the cache with keys that are read once, and pushed out the popular ones",
	diagnose.ScanWithinReads:   "extra reads went through keys that the cache does not hold, about once each, as a scan or a crawler does",
	diagnose.ScanShare:         "the scan's reads make up {share}",
	diagnose.RoseWithScan:      "they rose with the scan, which had missed {count} times by then",
	diagnose.FewRepeats:        "the highest count of misses for one key: {n}",
	diagnose.CacheWasSlow:      "the cache was slow to answer in {fault}, and reads waited for it",
	diagnose.CacheEvicts:       "the cache is too small for the keys in use: each fill evicts an entry that is soon read again",
	diagnose.CacheRefuses:      "the cache is full and may evict nothing, so it refuses new entries",
	diagnose.RoseWithFault:     "they rose with {fault}",
	diagnose.QuerySplitsCache:  "the query string splits the cache: reads of one page that differ in {name} are cached apart",
	diagnose.VariedShare:       "{percent} of the reads with a varying query missed, against {base percent} of the same route's others",
	diagnose.MissedRepeatedly:  "{key} was missed over and over, in {n} different seconds",

	diagnose.ShardSaturated:  "a cache shard got more calls than it can serve, and reads of its keys queued",
	diagnose.HitsQueued:      "when it began, at {at}, {percent} of the reads took over {length} and {base percent} missed; the others stayed quick",
	diagnose.ShardShareRose:  "the busiest shard then took {percent} of the cache's traffic, against {base percent} when healthy",
	diagnose.ProcessorUse:    "the processor of {name} was {percent} busy at {at}",
	diagnose.LinkSaturated:   "a cache shard had more to send than its link carries, and reads of its keys queued",
	diagnose.LinkUse:         "the link of {name} was {percent} busy at {at}",
	diagnose.WorkersAllBusy:  "the app servers ran out of workers or cores, and hits queued along with misses",
	diagnose.WorkerUse:       "the app servers were {percent} busy at {at}",
	diagnose.DatabaseHadRoom: "the database was then {percent} busy",
	diagnose.CacheHadRoom:    "the cache's processor was {percent} busy",
	diagnose.ServersQueued:   "hits waited while the app servers' cores were busy",
	diagnose.HitsSlowed:      "{span} a hit took {length}, against {usual} at best",
	diagnose.LoadRose:        "the load rose past what the system can serve within the bound",
	diagnose.ReadsRose:       "reads rose from {base rate} to {rate} at {at}, when the trouble began, and were {count}/s by {until}",
	diagnose.HitsHeld:        "at {at} the earlier workloads had {percent} hits, against {base percent} when healthy",

	diagnose.OriginWasDown:    "the origin was down in {fault}, and its errors reached the visitors",
	diagnose.FailureRate:      "failed reads: {change}",
	diagnose.ErrorsWereCached: "{count} of the {of} replies of 4xx were another visitor's error page, from the cache",

	diagnose.KeyWritten:          "a write to {key} at {written}",
	diagnose.KeyWrittenWithFault: "a write to {key} at {written} and {fault}",
	diagnose.KeyLeft:             "{key} expired or was removed, at about {at}",
	diagnose.EntriesLeft:         "entries expired or were removed, from about {at}",
	diagnose.WorkloadRan:         `workload "{name}" ({other}) {span}`,

	diagnose.OverloadOutlived:  "the overload outlived its trigger: reads fail before they can refill the cache, so the misses go on",
	diagnose.StillFailing:      "{span}, with the trigger over, {percent} of reads still failed",
	diagnose.StillQueueing:     "{span}, with the trigger over, {percent} of reads still failed; the database was asked for {rate} and ran {base rate}",
	diagnose.FaultAlone:        "{fault}",
	diagnose.SettingWasChanged: "the trouble began when {fault} changed {name}",
	diagnose.ReplicaWasLost:    "the trouble began when the database lost a replica, in {fault}",
	diagnose.ReadsSurged:       "reads rose from {base rate} to {rate}, until {at}",

	diagnose.CalledAbsent:      `keys that exist were answered "not found", as when an error or an outdated filter is taken for absence`,
	diagnose.CreatedShare:      "{percent} of them were for keys that the run had just created",
	diagnose.RequestShare:      "that is {percent} of the requests then",
	diagnose.KeysDoNotExist:    "the profile lists keys that the target does not have",
	diagnose.SteadyNotFound:    `{count} reads were answered "not found": {percent} of their workloads' reads, from the start of the run to its end`,
	diagnose.NeverFound:        "{key} was not found at least {count} times, and was not seen to be found",
	diagnose.CacheLeaked:       "a cache on the route {bare route} gave one visitor the reply that was made for another",
	diagnose.LeakedBehindCache: "something behind the cache that the route {bare route} reports on gave one visitor the reply that was made for another",
	diagnose.LeaksUnmarked:     "no reply said whether it was a hit; give the route a hit test to tell which cache it is",
	diagnose.LeaksWereMisses:   "{percent} of the leaks were misses, so look for an inner cache or shared state, unless the text is on everybody's page",
	diagnose.LeaksWereHits:     "{percent} of the leaks were cache hits",
	diagnose.FirstLeak:         "the first was at {at}, for {short key}",

	diagnose.KeysShareEntry: "reads on {route} get another key's reply, as when two keys share one cache entry",
	diagnose.GotOthersValue: "at {at} {key} returned {old}, which was written only to {behind}",
	diagnose.GotOthersReply: "replies that were another key's: {count}; at {at} {short key} got that of {behind}",
	diagnose.ValueGarbled:   "{route} serves a value that nobody wrote, in place of the one that was written",
	diagnose.NobodyWroteIt:  "at {at} {key} returned {old}, which it never held; the source of truth has {new}",

	diagnose.WritesNeverStored:         "writes were acknowledged before they were stored, and never arrived",
	diagnose.WritesCrossedInStore:      "writes crossed in the store: an older one ended last, and overwrote the newer",
	diagnose.WritesLostWithCache:       "writes were acknowledged before they were stored, and were lost with the cache's entries, as under write-behind",
	diagnose.StoreHoldsEarlier:         "the store holds the value of an earlier write that was still under way then",
	diagnose.LostWriteTimes:            "the lost writes were acknowledged {span}",
	diagnose.LostBeforeFaultEnd:        "all were acknowledged before the end of {fault}",
	diagnose.LostValueServed:           "readers of {key} were served a lost value from {at} until {until}",
	diagnose.OwnWriteMissed:            "writers were served a copy from before their own write",
	diagnose.OwnWriteMissedInCache:     "writers were served a copy from before their own write, which the cache still held",
	diagnose.OwnWriteMissedBehindCache: "writers were served a copy from before their own write, from behind the cache, as by a lagging replica",
	diagnose.ReadBackHits:              "{percent} of {n} such replies were cache hits",
	diagnose.MissedDuringFault:         "all came during {fault}",
	diagnose.MissedWriteTimes:          "the missed writes were acknowledged {span}",

	diagnose.StaleFor:                "{key} on {route} was stale for {length}, until {until}",
	diagnose.CameBack:                "{key} on {route} had the new value at {at}, and the old one again {span}",
	diagnose.OnlyHitsWereStale:       "after the write at {written}, no miss returned the old value of {key} on {route}, but hits did for {length}",
	diagnose.SameEntry:               "the cache's entry was the one from before the run: it was still to expire at {at}",
	diagnose.NodeMissedInvalidation:  "the old value came back with {fault}: the cache node that took over had missed the invalidation",
	diagnose.ServedUntilTTL:          "the old value was served until its TTL ran out, and nothing removed it sooner",
	diagnose.EndedAtExpiry:           "that is when the cache's entry was to expire: at {at}",
	diagnose.EndedAfterTTL:           "that is one TTL, of {length}, after the write or the fill before it",
	diagnose.EndedAfterLifetime:      "the old entry lived for {length} from its fill, and the new value misses at that interval too",
	diagnose.OlderWriteCachedLast:    "two writes crossed: the older one reached the cache last, and replaced the newer",
	diagnose.WritesOverlapped:        "the write of {old} took {span}; the newer one, of {new}, was done at {written}",
	diagnose.InvalidationsLate:       "invalidations came late, and the old value was served while they waited",
	diagnose.InvalidatorBacklog:      "{name} was {length} at {at}",
	diagnose.GoneBeforeExpiry:        "the entry was gone by {at}, although its TTL ran until {until}",
	diagnose.CopyNotInvalidated:      "the write never invalidated the cached copy",
	diagnose.PartialInvalidation:     "the write never invalidated some of the cached copies, such as those inside each server",
	diagnose.HealedElsewhere:         "{route} had the new value by {at}",
	diagnose.OldValueRefilled:        "a refill race: a read fetched the old value and cached it after the write's invalidation",
	diagnose.MissReturnedOld:         "{key} was written at {written}; a miss on {route} returned the old value at {at}, and hits then did until {until}",
	diagnose.StoredAfterWrite:        "by the TTL that it had left, the entry was stored at {at}, after the write",
	diagnose.SlowFill:                "that read was slow: it took {span}",
	diagnose.FilledFromReplica:       "the replica was behind, in {fault}",
	diagnose.ReplicaLagged:           "reads were stale for as long as the database replica lagged",
	diagnose.MissesWereStale:         "misses still returned the old value at {at}",
	diagnose.ReplicaHeldOld:          "the replica still had it at {at}",
	diagnose.ReplicaHeldBack:         "{fault} kept the write from the replica until about {until}",
	diagnose.EdgeKeptCopy:            "stale at the edge but not behind it: {route} kept its copy after {behind} had the new value",
	diagnose.BrowsersOutlastedRoute:  "stale in browsers but not behind them: those on {route} kept their copies after {behind} had the new value",
	diagnose.BrowsersOutlastedServer: "stale in browsers but not behind them: those on {route} kept their copies after the server had the new value",
	diagnose.LifetimesAddUp:          "lifetimes add up: {behind} was itself stale for {length}",
	diagnose.FreshBehind:             "{behind} had the new value of {key} by {at}, and {route} served the old one until {until}",
	diagnose.FreshOnServer:           "the server gave the new value of {key} by {at}, and browsers held the old one until {until}",
	diagnose.RefilledFromBehind:      "{route} dropped its copy on the write, and filled again from {behind} while that was still stale",
	diagnose.EntryWasReplaced:        "the cache's entry is not the one from before the write: that was to expire at {at}, and this one at {until}",
	diagnose.NothingInvalidates:      "no write invalidates the copies on {route}",
	diagnose.NoneArrived:             "none of {count} writes replaced the old value within the bound",
	diagnose.SomeArrived:             "other writes did replace theirs in time: {count} of {of}",
	diagnose.PerhapsLostInFault:      "the write came during {fault}; a write outside that step would show whether the step lost it",
	diagnose.InvalidationLost:        "an invalidation was lost during {fault}, and the cache kept its old copy",
	diagnose.WrittenDuringFault:      "{key} was written during the step, at {written}, and its old copy was served until {until}",
	diagnose.OthersArrived:           "no write outside the step was lost, and {count} arrived in time",
	diagnose.WriteWasHeldUp:          "the write waited for the cache: it took {length}, and a read of the source {usual}",
	diagnose.VariantKept:             "the write reached only some variants on {route}: the copy for {name} stayed",
	diagnose.VariantsDiffered:        "at {at}, {count} reads of {key} with {name} got the old value, and {of} with {other} the new",
	diagnose.ServerNeverHeard:        "some server behind {route} keeps its own copy, and never hears of writes",
	diagnose.RepliesDiffered:         "at {at}, {count} of {of} reads of {key} got the old value, and the same request got the new one too",
	diagnose.ConnectionsDiffered:     "at {at}, {count} of {of} connections got the old value of {key}, and the others the new",
	diagnose.OldCameQuickly:          "after the write at {written}, {key} on {route} came as quickly as before: in {length}, against {usual} from the source",
	diagnose.SlowReadReturnedOld:     "{key} was written at {written}; a read at {at} took {length}, as a fill does, and returned the old value; later ones took {usual}",
	diagnose.StaleReadsWereSlow:      "the stale reads were no longer hits: they took {length}, and a read of the source {usual}",
	diagnose.GoneBeforeOthers:        "no TTL ended it: its copy lived for {length}, and another for {usual}",
	diagnose.EndedAfterFills:         "{count} old values went about {length} after their fills, whenever they were written",
	diagnose.EndedAfterWrites:        "{count} old values went about {length} after their writes, whenever they were filled",

	diagnose.GeneratorWasBehind:   "the generator lost or delayed reads at that time, so their pattern is not the profile's",
	diagnose.RejectedRate:         "replies of 4xx: {change}",
	diagnose.LeaksAlsoMissed:      "the same also came on misses, so it may be the origin's own mistake",
	diagnose.SourceHadOld:         "the source of truth itself had the old value of {key}",
	diagnose.RepliesUnmarked:      "replies on {route} do not say whether they were hits",
	diagnose.WentByItself:         "the old value was gone by {at}, with no further write",
	diagnose.RejectedAreNoMisses:  "misses, since the target turned those requests away",
	diagnose.ReadsWereSteady:      "more load, since reads did not rise",
	diagnose.MissesWereSteady:     "entries that left the cache, since misses did not rise",
	diagnose.NoKeyStandsOut:       "one hot key, since the most missed has about {percent} of the misses",
	diagnose.NeverItsValue:        "an old copy, since the key never had that value",
	diagnose.NoCacheToBlame:       "the caches, since none can be fresher than its source",
	diagnose.NoMissWasStale:       "a stale source, since the old value was not fetched again after the write",
	diagnose.EveryCopyWasStale:    "one server or variant, since all {count} reads at {at} got the old value",
	diagnose.WouldSpareGenerator:  "a lower rate would let the generator keep up",
	diagnose.WouldKeepLogin:       "a login that lasts, or a pass for the rate limit, would let the requests reach the cache",
	diagnose.WouldShowMisses:      "it would show which reads missed",
	diagnose.WouldShowQueries:     "it would show whether the reads reached the database",
	diagnose.WouldShowEvictions:   "it would show whether the cache is too small",
	diagnose.WouldShowShards:      "it would show whether one shard is saturated",
	diagnose.WouldShowCacheErrors: "it would show whether calls to the cache failed",
	diagnose.WouldSeparate:        "one at a time would show which of them brings it on",
	diagnose.WouldShowKey:         "it would show whether the reply is another key's",
	diagnose.WouldCountLostWrites: "a bound on lost_writes would count such writes",
	diagnose.WouldShowRefill:      "it would tell a refill from a kept copy",
	diagnose.WouldShowEnd:         "a longer run would show whether the old value goes by itself",
	diagnose.WouldShowTTL:         "it would tell an expiry from a late invalidation",
	diagnose.WouldShowEntry:       "it would show whether the entry is the one from before the write",
	diagnose.WouldShowReplica:     "it would show whether the replica has the write",
	diagnose.WouldShowLayer:       "a route that goes past the cache would show which layer it comes from",
}
