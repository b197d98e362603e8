package signals

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// statements reads numbers from the database, on a connection of its own.
type statements struct {
	driver.SQLSession
	queries []term
}

func newStatements(c Config, systems Systems) (*statements, error) {
	if systems.SQL == nil {
		return nil, problem.At("sql", "this kind of database cannot be asked for a signal; use scrape or prometheus")
	}
	address := cmp.Or(systems.Replica, systems.Primary)
	if strings.EqualFold(c.On, "primary") {
		address = systems.Primary
	}
	return &statements{systems.SQL.NewSession(address), c.terms()}, nil
}

func (s *statements) snapshot() (snapshot, error) {
	var texts []string
	for _, query := range s.queries {
		texts = append(texts, query.text)
	}
	answers, err := s.Select(texts, readTimeout)
	if err != nil {
		return nil, err
	}
	found := newSnapshot(len(s.queries))
	for term, query := range s.queries {
		name := "the result of " + query.key
		found[term][name], err = onlyNumber(answers[term])
		if err != nil {
			return nil, fmt.Errorf("%s %w", name, err)
		}
	}
	return found, nil
}

// onlyNumber never quotes the value, which could be anything in the database.
func onlyNumber(rows driver.Rows) (float64, error) {
	switch {
	case len(rows) == 0:
		return 0, errors.New("has no row")
	case len(rows) > 1:
		return 0, errors.New("has several rows, and must be one number")
	case len(rows[0]) != 1:
		return 0, fmt.Errorf("has %d columns, and must be one number", len(rows[0]))
	case rows[0][0] == nil:
		return 0, errors.New("is NULL")
	}
	value, err := strconv.ParseFloat(string(rows[0][0]), 64)
	if err != nil {
		return 0, errors.New("is not a number (an interval needs extract(epoch FROM ...))")
	}
	return value, nil
}
