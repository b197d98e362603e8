// Package facts holds what a command found as titled lists, for package report to lay out.
package facts

// Section is a titled list of facts, as check prints them.
type Section struct {
	Title string
	Facts []Fact
}

// Fact is a line of a Section. The subjects line up in a column.
type Fact struct{ Subject, Text string }

// Add appends a fact.
func (s *Section) Add(subject, text string) { s.Facts = append(s.Facts, Fact{subject, text}) }
