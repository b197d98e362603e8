//go:build !race

package valkeytarget

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/target"
)

// Misses are read because valkey-go allocates the value of each hit. It also allocates for each batch.
func TestSweepNothingIsAllocatedForEachRead(t *testing.T) {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	config := &target.Config{URL: server.URL(), Entries: target.Entries{Key: "p:${id}"}}
	config.SetDefaults()
	if err := config.ResolveCache(nil); err != nil {
		t.Fatal(err)
	}
	opened, _, err := Driver{}.Open(config, driver.TargetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	client := opened.(*Target)
	defer client.Close()
	batch := make([]target.Exchange, 64)
	for i := range batch {
		batch[i] = target.Exchange{Request: &target.Request{ID: []byte(strconv.Itoa(i))}, Reply: &target.Reply{}}
	}
	allocations := testing.AllocsPerRun(200, func() { client.DoBatch(0, batch) })
	if last := batch[63].Reply; allocations > 4 || !last.HitField || last.Hit {
		t.Errorf("%v allocations for a batch of 64, whose last reply is %+v", allocations, last)
	}
}

func TestSweepTheFillerIsNotAllocated(t *testing.T) {
	slow.Skip(t)
	config := &target.Config{Entries: target.Entries{ValueSize: &target.ValueSize{Min: 1, Max: 100}}}
	client := &Target{config: config, padding: strings.Repeat(pad, 100)}
	client.UseMark(newMark())
	var value string
	id := []byte("k7")
	if allocations := testing.AllocsPerRun(100, func() { value = client.fillerFor(id) }); allocations > 0 || !strings.HasPrefix(value, client.Mark()) {
		t.Errorf("%v allocations for %q", allocations, value)
	}
}
