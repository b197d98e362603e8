package signals

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// info reads fields of INFO from the cache's nodes.
type info struct {
	ask    func() (driver.NodeStats, error)
	fields []term
	// only is the address of the one node that counts, or empty.
	only string
	// seen has the fields that some node has had.
	seen map[string]bool
}

// keyCount matches the fields that INFO leaves out while a database is empty, as after a flush.
var keyCount = regexp.MustCompile(`^db\d+\.(?:keys|expires)$`)

func newInfo(c Config, systems Systems) (*info, error) {
	i := &info{ask: systems.Info, fields: c.terms(), seen: map[string]bool{}}
	if c.Node != "" && !c.busiest() {
		if _, _, err := net.SplitHostPort(c.Node); err != nil {
			return nil, problem.At("node", "%q names no node; write busiest or host:port, or leave this key out to sum all nodes", c.Node)
		}
		i.only = c.Node
	}
	return i, nil
}

func (i *info) snapshot() (snapshot, error) {
	nodes, err := i.ask()
	if fields, answered := nodes[i.only]; answered {
		nodes, err = driver.NodeStats{i.only: fields}, nil
	} else if i.only != "" && err == nil {
		err = fmt.Errorf("the cache has no node %s; %s", i.only, problem.Suggest(i.only, slices.Sorted(maps.Keys(nodes))))
	}
	if err != nil {
		return nil, err
	}
	found := newSnapshot(len(i.fields))
	for term, field := range i.fields {
		for address, fields := range nodes {
			// Some fields are only on primaries, or only on replicas.
			text, there := infoField(fields, field.text)
			if !there && i.seen[field.text] && keyCount.MatchString(field.text) {
				text, there = "0", true
			}
			if !there {
				continue
			}
			i.seen[field.text] = true
			found[term][field.text+" on "+address], err = strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
			if err != nil {
				return nil, fmt.Errorf("%s in the cache's statistics is %q, which is not a number", field.text, text)
			}
		}
		if len(found[term]) == 0 {
			return nil, fmt.Errorf("the cache's statistics have no field %s%s", field.text, nearestField(nodes, field.text))
		}
	}
	return found, nil
}

// infoField also finds db0.keys in the line "db0:keys=7,expires=0".
func infoField(fields map[string]string, name string) (string, bool) {
	if text, there := fields[name]; there {
		return text, true
	}
	line, part, _ := strings.Cut(name, ".")
	for pair := range strings.SplitSeq(fields[line], ",") {
		if text, found := strings.CutPrefix(pair, part+"="); found {
			return text, true
		}
	}
	return "", false
}

// nearestField leaves out the list of all fields, which runs to hundreds.
func nearestField(nodes driver.NodeStats, name string) string {
	var known []string
	for _, fields := range nodes {
		known = slices.AppendSeq(known, maps.Keys(fields))
	}
	slices.Sort(known)
	nearest, _, _ := strings.Cut(problem.Suggest(name, known), ";")
	return " (" + nearest + ")"
}

func (*info) Close() {}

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
