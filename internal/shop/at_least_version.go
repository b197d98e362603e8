package shop

const atLeastVersionName = "at-least-version"

// Preview serves a product to someone who has just written the given version of it.
func (s *Shop) Preview(r Request, written int64) (Answer, error) {
	return s.counted(s.anyServer().preview(r, written))
}

// atLeastVersion lets a writer read their own write: a copy is served only if it
// has the version that the write returned, or a later one. All else goes to the primary.
//
// That may be a query for each preview, so it suits an editor and not the crowd. It
// fills nothing, and mends nothing for other readers.
func atLeastVersion(s *server) {
	s.preview = func(r Request, written int64) (Answer, error) {
		if err := s.admit(r); err != nil {
			return rejection(err)
		}
		found, err := s.lookup(s.shop.Key(r.ID))
		if err != nil {
			s.shop.cacheErrors.Add(1)
		} else if found.Kind == Copy && found.Version >= written {
			return Answer{found.Product, Hit}, nil
		}
		product, err := s.shop.ReadPrimary(r.ID)
		return Answer{product, Miss}, err
	}
}
