package shop

import "errors"

// ErrExists refuses the create of a product that is there already.
var ErrExists = errors.New("the product exists already")

// Create commits a new product, and invalidates any "no such product" in the cache.
func (s *Shop) Create(id string, price int64) (Product, error) {
	// The filter hears first: an id too many costs a query, and one too few hides a product.
	if s.filter != nil {
		s.filter.announce(id)
	}
	product, err := s.write(edit{create, id, price})
	if err == nil && !product.Exists() {
		err = ErrExists
	}
	return product, err
}

// Delete removes a product and invalidates the cache. The result is Deleted, unless there was no such product.
func (s *Shop) Delete(id string) (Product, error) {
	return s.write(edit{kind: remove, id: id})
}

// errorsAsAbsent is a mistake, here to be seen failing: a reader whose query failed is told
// that there is no such product. The error ratio of a dashboard that counts only 5xx stays flat.
func errorsAsAbsent(s *server) {
	for _, e := range s.entries {
		fill := e.fill
		e.fill = func(m miss) (Answer, error) {
			answer, err := fill(m)
			if err != nil {
				return Answer{}, ErrAbsent
			}
			return answer, nil
		}
	}
}
