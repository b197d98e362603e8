package html

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// leakTable has a run's leaks. The Replies of its rows, and Rest, add up to Total.
type leakTable struct {
	Rows []*leakRow
	// Rest has the kinds without a row. It is negative in a recording that does not say which replies broke several rules.
	Rest, Total int64
}

type leakRow struct {
	Viewer, Owner, Route, Rule string
	Seen, Expected, Key        string
	// Shared counts the replies that broke this rule too, and are among the Replies of other rows.
	Replies, Shared int64

	first, last time.Duration
}

// Time runs from the first leak to the last.
func (r *leakRow) Time() string { return timeSpan(r.first, r.last) }

// leaksOf returns nil if nothing leaked.
func leaksOf(rec *results.Recording) *leakTable {
	const maxRows = 50
	if len(rec.Leaks) == 0 {
		return nil
	}
	table := &leakTable{Total: metric.Total(rec.CellList()).Privacy.Leaks}
	rows := map[[4]string]*leakRow{}
	inOrder := slices.SortedStableFunc(slices.Values(rec.Leaks), func(a, b results.Leak) int { return cmp.Compare(a.First, b.First) })
	for _, leak := range inOrder {
		next := newLeakRow(rec.Plan, leak)
		id := [4]string{next.Viewer, next.Owner, next.Route, next.Rule}
		if rows[id] == nil {
			rows[id], table.Rows = next, append(table.Rows, next)
		}
		row := rows[id]
		row.Replies += leak.Count - leak.Shared
		row.Shared += leak.Shared
		row.last = max(row.last, leak.Last)
	}
	slices.SortStableFunc(table.Rows, func(a, b *leakRow) int { return cmp.Compare(b.Replies, a.Replies) })
	table.Rows, table.Rest = table.Rows[:min(len(table.Rows), maxRows)], table.Total
	for _, row := range table.Rows {
		table.Rest -= row.Replies
	}
	return table
}

func newLeakRow(plan results.Plan, l results.Leak) *leakRow {
	row := &leakRow{
		Viewer: cmp.Or(l.Viewer, "no persona"), Owner: cmp.Or(l.Owner, "not known"),
		Route: plan.Workloads[l.Workload].Route, Key: l.Key, first: l.First,
	}
	leak := assertions.Leak{Leak: l}
	if l.Rule != results.AnotherKey {
		leak.Broke = plan.Rules[l.Rule]
	}
	row.Rule = leak.RuleName()
	row.Seen, row.Expected = seenAndExpected(leak)
	if l.InHeaders == l.Count {
		row.Seen += ", in a header"
	}
	return row
}

func seenAndExpected(l assertions.Leak) (seen, expected string) {
	rule := l.Broke
	switch {
	case l.Rule == results.AnotherKey:
		return "the reply for " + metric.Quote(l.Stray.Of), "that for " + metric.Quote(l.Key)
	case rule.Kind == results.Private:
		return "private text", "none of it"
	case rule.Kind == results.NeverSees:
		return quoteOr(rule.Quote, "a forbidden text"), "none of it"
	}
	expected = quoteOr(rule.Quote, "not shown")
	if rule.Pattern && rule.Quote != "" {
		expected = "a match of " + expected
	}
	return quoteOr(l.Seen, "another value") + " at " + rule.Field, expected
}

// quoteOr stands in for a text that the recording withholds.
func quoteOr(text, standIn string) string {
	if text == "" {
		return standIn
	}
	return metric.Quote(text)
}
