package connect

import (
	"reflect"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
)

func TestTheShopIsResolvedWithoutChangingTheProfile(t *testing.T) {
	load := func() *profile.Profile {
		const text = `{duration: 1s, shop: {}, keys: {count: 10, format: "k${n}"}, workloads: [{name: r, type: zipf, rate: 1/s}]}`
		p, err := profile.Parse("p.yaml", []byte(text), profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	p := load()
	env, err := Open(t.Context(), p, Access{Stack: stack.Embedded})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	if config := env.TargetConfig; !env.Ephemeral || config.URL != env.ShopURL || config.MaxInFlight != shopInFlight {
		t.Errorf("the shop at %s became %+v", env.ShopURL, config)
	}
	simulated, err := Simulated(clock.NewVirtual(), p)
	if err != nil {
		t.Fatal(err)
	}
	if !simulated.Ephemeral || simulated.TargetConfig.MaxInFlight != simulatedInFlight {
		t.Errorf("the simulated shop became %+v", simulated.TargetConfig)
	}
	if !reflect.DeepEqual(p.Connections, load().Connections) {
		t.Errorf("connecting changed the profile's target to %+v", p.Target)
	}
}
