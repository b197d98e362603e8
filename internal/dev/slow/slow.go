// Package slow marks the tests that go test -short leaves out.
package slow

import "testing"

// Skip leaves out, under -short, a test that starts a server program or takes seconds.
func Skip(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a server or takes seconds")
	}
}
