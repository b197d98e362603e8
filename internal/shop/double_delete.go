package shop

import "time"

// DoubleDelete holds the setting of the double-delete defence.
type DoubleDelete struct {
	After time.Duration `yaml:"after" doc:"How long after a write its key is deleted again. Default 500ms."`
}

// SetDefaults outlasts the reference replica's lag.
func (d *DoubleDelete) SetDefaults() { d.After = 500 * time.Millisecond }

// doubleDelete deletes the key again a little later, which removes whatever was refilled
// meanwhile. The delay is a guess: a replica or a reader that is slower still wins.
func doubleDelete(s *server) {
	shop, write := s.shop, s.write
	s.write = func(e edit) (Product, error) {
		product, err := write(e)
		// A write that failed may have committed, and a spare delete costs only a miss.
		shop.clock.Go(func() {
			if !shop.closed.Wait(shop.config.DoubleDelete.After) && s.invalidate(shop.Key(e.id), product) != nil {
				shop.lostInvalidations.Add(1)
			}
		})
		return product, err
	}
}
