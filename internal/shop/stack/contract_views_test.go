package stack

import "testing"

func (b backends) views(t *testing.T) {
	must(t, b.Cache.Count("views:{k1}", 1))
	must(t, b.Cache.Count("views:{k1}", 4))
	for _, want := range []int64{5, 0} {
		if got, err := b.Cache.TakeCount("views:{k1}"); err != nil || got != want {
			t.Errorf("took %d, %v; want %d", got, err, want)
		}
	}
	for _, step := range [][2]int64{{0, 0}, {5, 5}, {2, 7}, {0, 7}} {
		if got, err := b.Store.AddViews("k1", step[0]); err != nil || got != step[1] {
			t.Errorf("the views are %d, %v; want %d", got, err, step[1])
		}
	}
}
