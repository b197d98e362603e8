package profile

import (
	"reflect"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

func TestThePrintedShopKeysAreThoseThatARunUses(t *testing.T) {
	for _, set := range [][]string{
		nil,
		{"shop.edge.versioned_urls=true", "workloads.r.read=browser"},
		{"shop.design=write-behind", "shop.defences=[change-stream]"},
		{`assertions=[{metric: error_ratio, max: 1%, read: login}, {metric: error_ratio, max: 1%, read: listing},
			{metric: error_ratio, max: 1%, read: edge-or-error}, {metric: error_ratio, max: 1%, read: preview}, {metric: error_ratio, max: 1%, read: region}]`},
	} {
		p, err := decode("p.yaml", []byte("{duration: 1s, shop: {}, workloads: [{name: r, type: zipf, rate: 1/s}]}"), Options{Set: set, Secrets: new(secrets.Registry)})
		if err != nil {
			t.Fatal(err)
		}
		for _, keys := range []ShopKeys{p.ShopKeys("http://127.0.0.1:1", ""), p.AllShopKeys("http://127.0.0.1:1", "http://127.0.0.1:2")} {
			document, err := yamldoc.Parse("keys", []byte(keys.YAML()))
			if err != nil {
				t.Fatal(err)
			}
			var printed Connections
			err = yamldoc.Decode(document, &printed)
			if err != nil || !reflect.DeepEqual(printed, keys.Connections()) {
				t.Errorf("with %q, these are not the keys of a run (%v):\n%s", set, err, keys.YAML())
			}
		}
	}
}
