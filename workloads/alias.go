package workloads

import "math/rand/v2"

// aliasTable draws from any distribution in constant time (Walker 1977, Vose 1991).
// A draw lands evenly on an entry, and either stays or moves to the entry's alias.
type aliasTable []aliasEntry

type aliasEntry struct {
	stay  float32
	alias uint32
}

// newAliasTable needs shares that descend and add up to 1. The entries that have too much
// then come first and those that lack come last, so two cursors do the work of Vose's lists.
func newAliasTable(size int, share func(int) float64) aliasTable {
	table := make(aliasTable, size)
	scaled := func(i int) float64 { return share(i) * float64(size) }
	giver, left := 0, scaled(0)
	for taker := size - 1; taker > giver; taker-- {
		table[taker] = aliasEntry{float32(scaled(taker)), uint32(giver)}
		left -= 1 - scaled(taker)
		// One that has given too much is made up by the next.
		for left < 1 && giver+1 < taker {
			table[giver] = aliasEntry{float32(left), uint32(giver + 1)}
			giver++
			left += scaled(giver) - 1
		}
	}
	table[giver] = aliasEntry{1, uint32(giver)}
	return table
}

func pickByWeight(catalog *Catalog, random *rand.Rand) picker {
	table := catalog.aliases()
	return func(request *Request) {
		i := random.IntN(len(table))
		if random.Float64() >= float64(table[i].stay) {
			i = int(table[i].alias)
		}
		catalog.fill(request, int64(i)+1)
	}
}
