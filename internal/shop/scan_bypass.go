package shop

import "github.com/cachedrill/cachedrill/internal/base/problem"

// ScanBypass holds the settings of the scan-bypass defence.
type ScanBypass struct {
	PerServer int `yaml:"per_server" doc:"Queries that each app server runs at once for batch jobs; more wait their turn. Default 1."`
}

// SetDefaults leaves most of the replica's 20 connections to shoppers.
func (c *ScanBypass) SetDefaults() { *c = ScanBypass{PerServer: 1} }

func (c *ScanBypass) validate() error {
	var problems problem.List
	problems.Add("per_server", between(c.PerServer, 1, maxConnections))
	return problems.Err()
}

// Export serves a product to a batch job. Without scan-bypass that is a read like any other.
func (s *Shop) Export(r Request) (Answer, error) {
	return s.servePage(func(srv *server) (Answer, error) { return srv.export(r) })
}

// scanBypass answers batch jobs from the database's replica, and neither reads nor
// fills the cache: what a job reads once would push out what shoppers read all day.
//
// Every such read is a query, so jobs queue for a few connections of their own.
// One that goes too fast times out there, and shoppers' fills do not wait behind it.
func scanBypass(s *server) {
	config := s.shop.config
	turns := &pool{clock: s.shop.clock, size: config.ScanBypass.PerServer, timeout: config.Timeout}
	turns.rules.SetDefaults()
	query := func(id string) (Product, error) {
		product, err := s.entries[0].query(Replica, id, nil)
		for i := 1; i < len(s.entries) && err == nil && product.Exists(); i++ {
			_, err = s.entries[i].query(Replica, id, nil)
		}
		return product, err
	}
	s.export = func(r Request) (Answer, error) {
		if err := s.admit(r); err != nil {
			return rejection(err)
		}
		product, err := turns.run(query, r.ID, nil)
		return Answer{Product: product, Source: Miss}, err
	}
}
