package workloads

func (w Workload) scansOnce() bool { return w.Type == Scan && !w.Repeat }

// pickInOrder goes through the catalog from the most popular key, and round again.
func pickInOrder(catalog *Catalog) picker {
	var rank int64
	return func(request *Request) {
		rank = rank%catalog.Len() + 1
		catalog.fill(request, rank)
	}
}
