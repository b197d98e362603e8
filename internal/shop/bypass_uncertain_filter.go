package shop

// bypassUncertainFilter believes the filter's "no" only while the filter has every id.
// A count is all that a create must publish at once; the id itself may follow later.
//
// While the filter is behind, absent ids reach the database again. That is the smaller
// harm, and rate-limit or capped-fills bounds it.
func bypassUncertainFilter(s *server) {
	ruledOut := s.ruledOut
	// In this order: an id that arrived between the two questions would otherwise be denied.
	s.ruledOut = func(id string) bool { return s.shop.filter.complete() && ruledOut(id) }
}

func (f *idFilter) complete() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.missing == 0
}
