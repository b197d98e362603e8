package workloads

import (
	"math/rand/v2"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

func (w Workload) validateHotKey(catalog *Catalog) error {
	if len(w.named()) == 0 {
		return problem.At("key", "a hot-key workload needs its key; add key: ID, or keys: [ID, ID]")
	}
	return w.validateNamed(catalog)
}

// pickHot draws evenly from ids.
func pickHot(catalog *Catalog, ids []string, random *rand.Rand) picker {
	ranks := ranksOf(catalog, ids)
	return func(request *Request) {
		i := random.IntN(len(ids))
		request.Rank, request.ID = ranks[i], append(request.ID[:0], ids[i]...)
	}
}

func ranksOf(catalog *Catalog, ids []string) []int64 {
	ranks := make([]int64, len(ids))
	for i, id := range ids {
		ranks[i], _ = catalog.Rank(id)
	}
	return ranks
}
