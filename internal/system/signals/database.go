package signals

import (
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// DatabaseQueries is the signal that a profile gets from naming its database. The driver names its source.
var DatabaseQueries = results.Signal{Name: metric.DBQPS.Name, Kind: results.Counter}

// SeriesFunc is a Series that holds nothing which needs closing.
type SeriesFunc func() (map[string]float64, error)

// Values implements Series.
func (f SeriesFunc) Values() (map[string]float64, error) { return f() }

// Close implements Series.
func (SeriesFunc) Close() {}
