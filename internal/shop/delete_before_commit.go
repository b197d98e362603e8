package shop

// deleteBeforeCommit is a remedy that people try, here to be seen failing. Any reader between
// the delete and the commit refills the old row, and no invalidation follows to remove it.
func deleteBeforeCommit(s *server) {
	shop := s.shop
	s.write = func(e edit) (Product, error) {
		if s.invalidate(shop.Key(e.id), Product{}) != nil {
			shop.lostInvalidations.Add(1)
		}
		return shop.pools[Primary].run(func(string) (Product, error) { return shop.commit(e) }, e.id, nil)
	}
}
