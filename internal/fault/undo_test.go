package fault_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/fault"
)

const (
	savedReplica  = `"replica":{"cluster":"7","address":"10.0.0.1:5432","slot":"a","started":"2026-01-02T03:04:05Z","seen":"2026-01-02T04:00:00Z"}`
	savedIdentity = `"identity":{"node_id":"n1","run_id":"r1","port":"6379","seen":"2026-01-02T04:00:00Z"}`
	onReplica     = "on the replica 10.0.0.1:5432 (slot a, system identifier 7, started 2026-01-02T03:04:05Z)"
	endsWithShop  = " belong to the reference shop, which ends with cachedrill"
)

// savedUndos are as journals on users' disks have them, so no line may change.
var savedUndos = []struct {
	json   string
	needs  fault.Resources
	byHand string
}{
	{`{}`, fault.Resources{}, ""},
	{`{"command":{"line":["docker","start","c1"],"timeout":60000000000,"variables":["CACHEDRILL_PORT=6379"]}}`, fault.Resources{Commands: true},
		"in the profile's folder, run: env CACHEDRILL_PORT=6379 docker start c1"},
	{`{"restart_shard":0}`, fault.Resources{Processes: true},
		"nothing to run: shard 0 belongs to a temporary cluster that cachedrill removes when it exits"},
	{`{"cache":{"resume_shard":0}}`, fault.Resources{}, "nothing to run: the pause ends within a second of cachedrill's exit"},
	{`{"cache":{"reinstate":{"address":"c:6379",` + savedIdentity + `}}}`, fault.Resources{Cache: true},
		"if c:6379 is a replica, run CLUSTER FAILOVER on it"},
	{`{"cache":{"reinstate":{"address":"c:6379","service":"shop"}}}`, fault.Resources{Cache: true},
		"if c:6379 is a replica, run SENTINEL FAILOVER shop on a Sentinel"},
	{`{"cache":{"reinstate":{"address":"c:6379","service":"shop","priority":"100"}}}`, fault.Resources{Cache: true},
		"if c:6379 is a replica, run CONFIG SET replica-priority 1 on it, and ten seconds later SENTINEL FAILOVER shop on a Sentinel; " +
			"in any case, end with CONFIG SET replica-priority 100 and CONFIG REWRITE on c:6379"},
	{`{"cache":{"limits":[{"address":"c:6379",` + savedIdentity + `,"bytes":0,"policy":"noeviction"},{"address":"d:6379","bytes":64,"policy":"volatile-ttl"}]}}`, fault.Resources{Cache: true},
		"on c:6379 (node n1), run CONFIG SET maxmemory 0 and CONFIG SET maxmemory-policy noeviction; on d:6379, run CONFIG SET maxmemory 64 and CONFIG SET maxmemory-policy volatile-ttl"},
	{`{"restore_delay":{"length":0,"override":false},` + savedReplica + `}`, fault.Resources{Database: true},
		onReplica + ", run these one at a time: ALTER SYSTEM RESET recovery_min_apply_delay; SELECT pg_reload_conf();"},
	{`{"restore_delay":{"length":50000000,"override":true}}`, fault.Resources{Database: true},
		"on the replica, run these one at a time: ALTER SYSTEM SET recovery_min_apply_delay = '50ms'; SELECT pg_reload_conf();"},
	{`{"resume_replay":true,` + savedReplica + `}`, fault.Resources{Database: true}, onReplica + ", run: SELECT pg_wal_replay_resume();"},
	{`{"restore_delay":{"length":0,"override":false},"injected":200000000}`, fault.Resources{Database: true},
		"on the replica, run these one at a time: ALTER SYSTEM RESET recovery_min_apply_delay; SELECT pg_reload_conf();"},
	{`{"cache":{"limits":[{"address":"d:6379","bytes":64,"policy":"volatile-ttl"}],"injected":[{"address":"d:6379","bytes":32,"policy":"volatile-ttl"}]}}`, fault.Resources{Cache: true},
		"on d:6379, run CONFIG SET maxmemory 64 and CONFIG SET maxmemory-policy volatile-ttl"},
	{`{"resume_replay":true}`, fault.Resources{Database: true}, "on the replica, run: SELECT pg_wal_replay_resume();"},
	{`{"restore_query_time":0}`, fault.Resources{Shop: true}, "nothing to run: the slow queries" + endsWithShop},
	{`{"return_replica":0}`, fault.Resources{Shop: true}, "nothing to run: the replicas" + endsWithShop},
	{`{"revert_settings":"squeeze"}`, fault.Resources{Shop: true}, "nothing to run: the settings" + endsWithShop},
	{`{"roll_back_to":0}`, fault.Resources{Shop: true}, "nothing to run: the releases" + endsWithShop},
	{`{"restore_origin":true}`, fault.Resources{Shop: true}, "nothing to run: the failing pages" + endsWithShop},
	{`{"join_replicas":0}`, fault.Resources{Shop: true}, "nothing to run: the replicas" + endsWithShop},
	{`{"remove_toxic":{"server":"http://127.0.0.1:8474","proxy":"cache","name":"ours"}}`, fault.Resources{},
		"run: curl -X DELETE http://127.0.0.1:8474/proxies/cache/toxics/ours"},
	{`{"remove_filler":{"mark":"m1","key":"p:${id}","max_ttl":30000000000}}`, fault.Resources{Target: true},
		"delete the entries at p:${id} whose values begin with m1, or wait for them to expire, which takes up to 30s"},
}

func TestSavedUndosKeepTheirForm(t *testing.T) {
	for _, want := range savedUndos {
		undo := parseUndo(t, want.json)
		written, err := json.Marshal(undo)
		if err != nil || string(written) != want.json || undo.Needs() != want.needs || undo.ByHand() != want.byHand {
			t.Errorf("%s became %s, %v; it needs %+v, and by hand: %s", want.json, written, err, undo.Needs(), undo.ByHand())
		}
	}
}

func parseUndo(t *testing.T, text string) (undo fault.Undo) {
	t.Helper()
	succeed(t, json.Unmarshal([]byte(text), &undo))
	return undo
}

func TestAnUndoThatIsNotWhollyUnderstoodIsRefused(t *testing.T) {
	for _, text := range []string{
		`{"unheard_of":1}`, `{"cache":{"unheard_of":1}}`, `{"restore_delay":{"length":1,"unheard_of":1}}`, `[]`,
		`{"restart_shard":0,"resume_replay":true}`, `{"resume_replay":false}`, `{"restart_shard":null}`, `{"cache":{}}`, `{` + savedReplica + `}`,
	} {
		if err := json.Unmarshal([]byte(text), new(fault.Undo)); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestEveryUndoIsPinned(t *testing.T) {
	var all strings.Builder
	for _, saved := range savedUndos {
		all.WriteString(saved.json)
	}
	for _, key := range fault.UndoKeys() {
		if !strings.Contains(all.String(), `"`+key+`":`) {
			t.Errorf("add a line with %s to savedUndos", key)
		}
	}
}
