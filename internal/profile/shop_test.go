package profile_test

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
)

func TestAStallMustNameAProduct(t *testing.T) {
	for drill, key := range map[string]string{"slow-reader": "shop.slow_reader.key", "crossed-writers": "shop.slow_writer.key"} {
		if _, err := profile.Load(drill, profile.Options{Set: []string{key + "=kettle"}}); err == nil || !strings.Contains(err.Error(), `"kettle" is not among the keys`) {
			t.Errorf("%s gave %v", key, err)
		}
	}
}

func TestDatabaseSignalsFollowTheFills(t *testing.T) {
	for defence, pool := range map[string]string{"leases": "replica", "fill-from-primary": "primary"} {
		p, err := profile.Load("slow-reader", profile.Options{Set: []string{"shop.defences=[" + defence + "]"}})
		if err != nil {
			t.Fatal(err)
		}
		if reach := p.ShopKeys("http://127.0.0.1", "").YAML(); !strings.Contains(reach, `shop_db_demand_total{pool="`+pool+`"}`) {
			t.Errorf("with %s, db_demand is not the %s's:\n%s", defence, pool, reach)
		}
	}
}
