package shop

const atLeastVersionName = "at-least-version"

// Preview serves a product to someone who has just written the given version of it.
func (s *Shop) Preview(r Request, written int64) (Answer, error) {
	return s.servePage(func(srv *server) (Answer, error) { return srv.preview(r, written) })
}

// atLeastVersion lets a writer read their own write: a copy is served only if it
// has the version that the write returned, or a later one. All else goes to the primary.
//
// That may be a query for each preview, so it suits an editor and not the crowd. It
// does not fill the entry with the price, and mends nothing for other readers.
func atLeastVersion(s *server) {
	s.preview = func(r Request, written int64) (Answer, error) {
		return s.readWith(r, func(e *entrySteps, id string, got Lookup, retries int) (Answer, int, error) {
			if got.Err != nil {
				s.shop.cacheErrors.Add(1)
			} else if got.Found.Kind == Copy && got.Found.Version >= written {
				return Answer{Product: got.Found.Product, Source: Hit}, retries, nil
			}
			product, err := e.query(Primary, id, nil)
			return Answer{Product: product, Source: Miss}, retries, err
		})
	}
}
