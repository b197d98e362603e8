package shop

import "errors"

var errInvalidationLost = errors.New("the invalidation was lost")

// loseInvalidations is a mishap, here to be seen: a share of the application's own invalidations
// never arrive. The losses are evenly spaced, so that a drill does not depend on luck.
func loseInvalidations(s *server) {
	shop, invalidate := s.shop, s.invalidate
	share := shop.config.LoseInvalidations
	s.invalidate = func(key string, written Product) error {
		if n := shop.ownInvalidations.Add(1); int64(float64(n)*share) > int64(float64(n-1)*share) {
			return errInvalidationLost
		}
		return invalidate(key, written)
	}
}
