package stack

import (
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func (b backends) listings(t *testing.T) {
	ids := []string{"k93", "nothing\x00", "k91"}
	want := []shop.Product{shop.Original(93), {}, shop.Original(91)}
	if got, err := b.Store.ReadListing(shop.Replica, ids); err != nil || !slices.Equal(got, want) {
		t.Errorf("the listing is %+v, %v; want %+v", got, err, want)
	}
	for i, id := range ids {
		if got, err := b.Store.Version(shop.Replica, id); err != nil || got != want[i].Version {
			t.Errorf("%q has version %d, %v", id, got, err)
		}
	}
	want = append(want, shop.Product{Version: 4, Deleted: true})
	must(t, b.Cache.SetListing("listing", want, time.Hour))
	must(t, b.Cache.SetListing("brief listing", want, time.Millisecond))
	time.Sleep(5 * time.Millisecond)
	for key, want := range map[string][]shop.Product{"listing": want, "brief listing": nil, "no listing": nil} {
		if got, err := b.Cache.GetListing(key); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q holds %+v, %v; want %+v", key, got, err, want)
		}
	}
}
