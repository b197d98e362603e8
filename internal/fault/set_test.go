package fault_test

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// deafShop goes on with its old pool, and loses no replica.
type deafShop struct{ control.ShopSettings }

func (deafShop) LoseReplica(int, bool) {}

func (d deafShop) Setting(path string) (working, asked string) {
	_, asked = d.ShopSettings.Setting(path)
	return "20", asked
}

func TestChangesToTheShopAreConfirmedOnlyIfItFollows(t *testing.T) {
	pool := func(connections string) func(*fault.Step) {
		return func(s *fault.Step) { s.Set = map[string]string{"database.connections": connections} }
	}
	run := func(deaf bool) map[string]results.Step {
		f := newFake()
		var config shop.Config
		config.SetDefaults()
		config.Database.Replicas = 3
		database := model.NewDatabase(f.clock, config.Database, oneProduct{})
		on := shop.Backends{Clock: f.clock, Cache: model.NewCache(f.clock, config.Cache), Store: database, Catalog: oneProduct{}}
		system := control.System{ShopDatabase: database, ShopSettings: shop.New(config, on, 1)}
		if deaf {
			system.ShopSettings = deafShop{system.ShopSettings}
		}
		plan, err := fault.Prepare([]fault.Step{
			with(step("for-good", "set", second, 0), pool("10")), with(step("for-a-time", "set", 2*second, 2*second), pool("5")),
			with(step("again", "set", 6*second, 0), pool("10")), step("lost", "lose-replica", second, 4*second),
		}, system)
		succeed(t, err)
		got, err := f.runPlan(plan, never)
		succeed(t, err)
		return got
	}
	sound, deaf := run(false), run(true)
	for name, measured := range map[string]string{
		"for-good": "database.connections from 20 to 10", "for-a-time": "database.connections from 10 to 5",
		"again": "database.connections 10, as before", "lost": "2 of 3 replicas left",
	} {
		wantClean(t, sound[name])
		if sound[name].Measured != measured || deaf[name].Confirmed {
			t.Errorf("%s: got %+v, and on a deaf shop %+v", name, sound[name], deaf[name])
		}
	}
}
