package target

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// bodyReader takes the first word of each body through a table, and counts how often it had to look.
type bodyReader struct {
	table     *BodyTable
	extractor Extractor
	find      Finder
	afresh    atomic.Int64
}

func newBodyReader(bodies int, maxBytes int64) *bodyReader {
	r := &bodyReader{table: NewBodyTable(bodies, maxBytes), extractor: Extractor{source: newBodySource()}}
	r.find = remembered(func(m *Message) (string, bool) {
		r.afresh.Add(1)
		word, _, found := strings.Cut(nocopy.String(m.Plain()), " ")
		return word, found
	})
	return r
}

var bodyPadding = strings.Repeat(" ", minTabledBody)

func (r *bodyReader) read(t *testing.T, word string) {
	m := Raw{Body: []byte(word + bodyPadding)}.Message()
	r.extractor.Recall(r.table, m, m.Body, nil, new(Memo))
	if got, _ := r.find(m); got != word {
		t.Errorf("%.20q was read as %.20q", word, got)
	}
	m.Remember()
}

func TestABodyIsReadOnlyTwice(t *testing.T) {
	for word, want := range map[string]int64{"short": 2, strings.Repeat("x", maxAnswerBytes): 10} {
		r := newBodyReader(64, 1<<20)
		for range 10 {
			r.read(t, word)
		}
		if got := r.afresh.Load(); got != want {
			t.Errorf("a value of %d bytes was read %d times, want %d", len(word), got, want)
		}
	}
}

func TestAPageIsParsedOnlyOnceWhilePagesRepeat(t *testing.T) {
	r := newBodyReader(1<<14, 1<<20)
	r.extractor.source.parses = true
	for range 10 {
		r.read(t, "popular")
	}
	parsed := r.afresh.Load()
	for nonce := range 4 * maxNewBodies {
		r.read(t, fmt.Sprint(nonce))
	}
	if kept := r.table.held.Load() / entryOverhead; parsed != 1 || kept > 2*maxNewBodies {
		t.Errorf("a page was parsed %d times, and about %d that came once are kept", parsed, kept)
	}
}

func TestBodiesThatNeverRepeatTakeNoRoomAndAreSeldomLookedUp(t *testing.T) {
	const nonces = 8000
	r := newBodyReader(64, 1<<20)
	r.read(t, "popular")
	r.read(t, "popular")
	held, turn := r.table.held.Load(), r.table.turn.Load()
	for nonce := range nonces {
		r.read(t, fmt.Sprint(nonce))
	}
	if lookedUp := r.table.turn.Load() - turn; r.table.held.Load() != held || lookedUp > maxNewBodies+nonces/sampledBodies+1 {
		t.Errorf("%d were looked up, and the table went from %d bytes to %d", lookedUp, held, r.table.held.Load())
	}
	r.afresh.Store(0)
	for range 100 {
		r.read(t, "popular")
	}
	if got := r.afresh.Load(); got >= sampledBodies {
		t.Errorf("a known body was then read %d times", got)
	}
}

func TestATableKeepsToItsSizeWhileManyReadThroughIt(t *testing.T) {
	const maxBytes, readers, reads = 1000, 4, 2000
	r := newBodyReader(32, maxBytes)
	var all sync.WaitGroup
	for reader := range readers {
		all.Go(func() {
			for i := range reads {
				r.read(t, fmt.Sprint((i/4+reader)%100))
			}
		})
	}
	all.Wait()
	var size int64
	for set := range r.table.sets() {
		for way := range bodyWays {
			size += r.table.sets()[set].entries[way].Load().size()
		}
	}
	if size > maxBytes || size != r.table.held.Load() || r.afresh.Load() == readers*reads {
		t.Errorf("it holds %d bytes and counts %d, and %d bodies were read afresh", size, r.table.held.Load(), r.afresh.Load())
	}
}

func TestEveryByteOfABodyChangesBothHalvesOfItsKey(t *testing.T) {
	seeds, body := newBodySource().seeds, bytes.Repeat([]byte("a"), 2000)
	seen := map[uint64]bool{}
	note := func(key bodyKey) { seen[key[0]], seen[key[1]] = true, true }
	note(keyOf(seeds, body, nil, ""))
	note(keyOf(seeds, body, []byte("gzip"), ""))
	note(keyOf(seeds, body, nil, "gzip"))
	for i := range body {
		body[i] ^= 1
		note(keyOf(seeds, body, nil, ""))
		body[i] ^= 1
	}
	if want := 2 * (3 + len(body)); len(seen) != want {
		t.Errorf("%d hashes differ, want %d", len(seen), want)
	}
}
