package paged

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

type note struct {
	at   time.Duration
	n    int
	text string
}

var noteCodec = &Codec[note]{
	Time: func(n *note) time.Duration { return n.at },
	Fields: func(c *Coder, n *note) {
		Int(c, &n.at)
		Int(c, &n.n)
		c.String(&n.text)
	},
}

// manyNotes fill several batches and overflow a Store. They are roughly in order, with many ties and a few stragglers.
func manyNotes() []note {
	random := rand.New(rand.NewPCG(1, 2))
	notes := make([]note, 5*batchSize)
	for i := range notes {
		notes[i] = note{time.Duration(i/10 - random.IntN(20)), i, strings.Repeat("x", random.IntN(400))}
		if i%500 == 0 {
			notes[i].at = time.Duration(random.IntN(500))
		}
	}
	return notes
}

func sorted(store *Store, notes []note) List[note] {
	sorter, list := NewSorter(store, noteCodec), NewBuilder(store, noteCodec)
	for i := range notes {
		sorter.Add(&notes[i])
	}
	for n := range sorter.Sorted() {
		list.Add(n)
	}
	return list.List()
}

func copied(l List[note]) (notes []note) {
	for n := range l.All() {
		notes = append(notes, *n)
	}
	return notes
}

func checkAgainstSlice(t *testing.T, list List[note]) {
	t.Helper()
	want := manyNotes()
	slices.SortStableFunc(want, func(a, b note) int { return cmp.Compare(a.at, b.at) })
	if !slices.Equal(copied(list), want) || list.Err() != nil {
		t.Fatalf("the items are not in stable order; error: %v", list.Err())
	}
	list, want = list.Slice(100, len(want)-100), want[100:len(want)-100]
	for from := time.Duration(-30); from < 540; from += 7 {
		within := slices.DeleteFunc(slices.Clone(want), func(n note) bool { return n.at < from || n.at >= from+9 })
		got := list.Between(from, from+9)
		if !slices.Equal(copied(got), within) || len(within) > 0 && got.Item(got.Len()-1) != within[len(within)-1] {
			t.Fatalf("from %d: got %d items, want %d", from, got.Len(), len(within))
		}
		if backwards := list.Between(from, from-9); backwards.Len() != 0 {
			t.Fatalf("a span that ends before it begins has %d items", backwards.Len())
		}
	}
}

func useTempDir(t *testing.T, dir string) {
	t.Helper()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
}

func TestAListIsTheSameWhereverItIsKept(t *testing.T) {
	checkAgainstSlice(t, sorted(nil, manyNotes()))

	dir, store := t.TempDir(), &Store{}
	useTempDir(t, dir)
	checkAgainstSlice(t, sorted(store, manyNotes()))
	if store.inFile == 0 || len(store.held) > maxHeld {
		t.Errorf("%d bytes are in the file, and %d in memory", store.inFile, len(store.held))
	}
	_ = store.file.Close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}

	useTempDir(t, filepath.Join(dir, "missing"))
	checkAgainstSlice(t, sorted(&Store{}, manyNotes()))
}

func TestAStoreWhoseDiskFillsTakesEverythingBack(t *testing.T) {
	piece := bytes.Repeat([]byte("0123456"), maxHeld/10)
	path := filepath.Join(t.TempDir(), "full")
	if err := os.WriteFile(path, piece, 0o600); err != nil {
		t.Fatal(err)
	}
	readOnly, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	store := &Store{file: readOnly, inFile: int64(len(piece))}
	for range 3 {
		store.add(piece)
	}
	got, err := io.ReadAll(store.Reader())
	if err != nil || store.file != nil || !bytes.Equal(got, bytes.Repeat(piece, 4)) {
		t.Errorf("got %d of %d bytes, with the file %v: %v", len(got), 4*len(piece), store.file, err)
	}
}

func TestALostFileIsAnError(t *testing.T) {
	store := &Store{}
	list := sorted(store, manyNotes())
	_ = store.file.Close()
	got := copied(list)
	_, err := io.ReadAll(store.Reader())
	if len(got) != list.Len() || list.Err() == nil || err == nil {
		t.Errorf("got %d of %d items, and the errors %v and %v", len(got), list.Len(), list.Err(), err)
	}
}
