package stack

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

// raceARefill changes k7's price while the replica is held, and returns once the replica has it.
func raceARefill(t *testing.T, s *Stack, refill exchange) {
	original := holdReplica(t, s.System.Replica)
	s.expect(t,
		exchange{"GET /products/k7", "", 200, "HIT", `"price":4900`},
		exchange{"PUT /admin/products/k7", `{"price": 3900}`, 200, "", `"version":8`},
		refill,
	)
	must(t, s.System.Replica.SetDelay(original))
	replica, err := pgx.Connect(t.Context(), s.ReplicaDSN)
	must(t, err)
	defer replica.Close(t.Context())
	eventually(t, "the replica has the new price", func() bool {
		var price int64
		must(t, replica.QueryRow(t.Context(), `SELECT price FROM products WHERE id = 'k7'`).Scan(&price))
		return price == 3900
	})
}

func inValkey(t *testing.T, s *Stack, key string) string {
	return getFrom(t, strings.TrimPrefix(s.CacheURL, "redis://"), key)
}

func getFrom(t *testing.T, addr, key string) string {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true})
	must(t, err)
	defer client.Close()
	text, err := client.Do(t.Context(), client.B().Get().Key(key).Build()).ToString()
	if refusal, ok := valkey.IsValkeyErr(err); ok {
		if owner, moved := refusal.IsMoved(); moved {
			return getFrom(t, owner, key)
		}
	}
	must(t, err)
	return text
}

func TestNaiveShopLeavesTheOldPriceInValkey(t *testing.T) {
	t.Parallel()
	s := start(t, Local, options(t, 5000))
	raceARefill(t, s, exchange{"GET /products/k7", "", 200, "MISS", `"price":4900`})
	if got := inValkey(t, s, "product:{k7}"); got != `{"version":7,"price":4900}` {
		t.Errorf("Valkey holds %s", got)
	}
	s.expect(t,
		exchange{"GET /products/k7", "", 200, "HIT", `"price":4900`},
		exchange{"GET /products/k5000", "", 200, "HIT", ""},
	)
}

func TestVersionedFillsLeaveTheNewPriceInValkey(t *testing.T) {
	t.Parallel()
	s := start(t, Local, options(t, 10, "versioned-fill"))
	raceARefill(t, s, exchange{"GET /products/k7", "", 200, "MISS", `"price":3900`})
	if got := inValkey(t, s, "product:{k7}"); got != `{"version":8,"price":3900}` {
		t.Errorf("Valkey holds %s", got)
	}
}

func TestAnAbortedStartLeavesNoFiles(t *testing.T) {
	slow.Skip(t)
	// Not t.TempDir: when the tests run as root, PostgreSQL's own user must reach it.
	folder, err := os.MkdirTemp("", "stack")
	must(t, err)
	defer os.RemoveAll(folder)
	must(t, os.Chmod(folder, 0o755))
	t.Setenv("TMPDIR", folder)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o, running := options(t, 10), 0
	o.Progress = func(step string) {
		if step == "warming the cache" {
			files, _ := os.ReadDir(folder)
			running = len(files)
			cancel()
		}
	}
	if _, err := Start(ctx, Local, o); !errors.Is(err, context.Canceled) {
		t.Errorf("the start ended with %v", err)
	}
	if left, err := os.ReadDir(folder); running == 0 || len(left) > 0 || err != nil {
		t.Errorf("of %d folders, these are left: %v, %v", running, left, err)
	}
}
