package workloads

func (w Workload) scansOnce() bool { return w.Type == Scan && !w.Repeat }

// listLength is the number of reads after which a scan or an untimed replay is done, or else 0.
func (w Workload) listLength(catalog *Catalog) int64 {
	switch {
	case w.survey != nil:
		return w.survey.reads
	case w.scansOnce():
		return catalog.Len()
	}
	return 0
}

// pickInOrder goes through the catalog from the most popular key, and round again.
func pickInOrder(catalog *Catalog, share Share) picker {
	next := share.positions()
	return func(request *Request) { catalog.fill(request, next()%catalog.Len()+1) }
}
