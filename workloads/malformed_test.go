package workloads

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/traffic/branded"
)

func TestBrandedIDsGiveBackTheirRank(t *testing.T) {
	catalog := open(t, maxKeys, "USR${snowflake}")
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(1, 2*maxKeys).Draw(t, "n")
		id := catalog.ID(n)
		snowflake, ok := branded.Parse(id, "USR")
		rank, found := catalog.Rank(id)
		if !ok || branded.Minted(snowflake).UTC().Year() != 2024 || found != (n <= maxKeys) || found && rank != n {
			t.Fatalf("key %d is %s, which has rank %d", n, id, rank)
		}
	})
	_, err := Keys{Count: 1, Format: "user${snowflake}"}.Open()
	wantProblem(t, err, "format", "three capitals")
}

func TestMalformedIDsHaveTheirFlaw(t *testing.T) {
	numbered, minted := open(t, 9, "k${n}.html"), open(t, 9, "USR${snowflake}")
	uuids := openText(t, "id,n\n0b0e7a52-6f0c-4d57-9f0e-3c1d2a4b5c6d,1\n", "")
	for _, c := range []struct {
		catalog *Catalog
		flaw    Flaw
		want    string
	}{
		{minted, WrongLength, `USR0\w{11}`}, {minted, WrongAlphabet, `USR0\w{9}~`}, {minted, WrongNamespace, `XSR0\w{10}`},
		{minted, OutOfRange, `USRz\w{10}`}, {minted, FutureTimestamp, `USR5\w{10}`},
		{numbered, WrongLength, `k\d{41,}\.html`}, {numbered, WrongAlphabet, `k\d*~\.html`},
		{numbered, WrongNamespace, `X\d+\.html`}, {numbered, OutOfRange, `k9\d{19,29}\.html`},
		{uuids, WrongLength, `[-0-9a-f]{37}`}, {uuids, WrongAlphabet, `[-0-9a-f]{35}~`},
		{openText(t, "id,n\nUSR0NbWMtkosp8,1\n", ""), FutureTimestamp, `USR5\w{10}`},
	} {
		w := Workload{Name: "w", Type: Enumeration, Rate: 50, Arrivals: Even, Malformed: []Flaw{c.flaw}}
		requests, want := drain(t, w, Options{Catalog: c.catalog, Duration: second}), regexp.MustCompile("^"+c.want+"$")
		wantNear(t, "requests", float64(len(requests)), 50, 1)
		for _, request := range requests {
			if !want.MatchString(request.id) {
				t.Fatalf("%s gave %s, want %s", c.flaw, request.id, c.want)
			}
		}
	}
	w := Workload{Name: "w", Type: Enumeration, Rate: 1, Malformed: []Flaw{FutureTimestamp}}
	wantProblem(t, w.Validate(uuids, second), "malformed.0", "length, alphabet")
}
