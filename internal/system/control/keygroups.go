package control

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

const (
	// CensusSample is how many entries a census names.
	CensusSample = 3
	// NoDatabase is the Database of a group on a server that has no numbered databases.
	NoDatabase = -1
	// maxShapes bounds the memory of a census. Keys of any further shape are counted under "*".
	maxShapes = 1000
)

// KeyGroups counts keys for a census. The groups that index it have no Count.
type KeyGroups map[KeyGroup]int64

// Count adds a key to its group.
func (g KeyGroups) Count(database int, key string) {
	group := KeyGroup{Database: database, Shape: keyname.Shape(key)}
	if g[group] == 0 && len(g) >= maxShapes {
		group.Shape = "*"
	}
	g[group]++
}

// Sorted lists the groups with their counts, the largest first.
func (g KeyGroups) Sorted() (groups []KeyGroup) {
	for group, count := range g {
		group.Count = count
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b KeyGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Database, b.Database), cmp.Compare(a.Shape, b.Shape))
	})
	return groups
}

// Spread picks limit keys at even distances, and reports whether that left none out.
func Spread(keys []string, limit int) (picked []string, all bool) {
	if len(keys) <= limit {
		return keys, true
	}
	picked = make([]string, limit)
	for i := range picked {
		picked[i] = keys[i*len(keys)/limit]
	}
	return picked, false
}
