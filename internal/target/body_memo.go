package target

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"sync/atomic"
)

const (
	// minTabledBody is the size below which plain JSON or text is read as quickly as it is looked up.
	minTabledBody = 1 << 10
	// After maxNewBodies in a row that were all new, a route whose bodies are quick to read looks up only one in sampledBodies.
	maxNewBodies, sampledBodies = 256, 16
	// maxAnswerBytes bounds what is kept of one body. An answer that does not fit is worked out for each reply.
	maxAnswerBytes = 8 << 10
)

// bodySource is one route's part in a BodyTable. Its own seeds keep its bodies apart from those of routes that ask other questions.
type bodySource struct {
	seeds [2]maphash.Seed
	// parses is set if a selector looks into the bodies.
	parses bool
	// newInARow counts the bodies since one was found to have come before.
	newInARow atomic.Uint32
}

func newBodySource() *bodySource {
	return &bodySource{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// Memo is what is known of one message's body, and what is learned while it is judged. Its memory serves one message after another.
type Memo struct {
	table *BodyTable
	key   bodyKey
	at    *atomic.Pointer[bodyEntry]
	// answers are those of the table's entry, if isKnown. next is where in them the last one that was asked for ends.
	isKnown bool
	answers string
	next    int
	learned []byte
}

// Recall looks up a body as it came, and reports whether it is known. The body could then be unpacked before, and may not need to be now.
// encoding is empty unless it is compressed. Call m.Remember once the message is judged.
func (r *Extractor) Recall(table *BodyTable, m *Message, body, encoding []byte, memo *Memo) (known bool) {
	source := r.source
	if source == nil || table == nil || len(body) == 0 {
		return false
	}
	isQuick := len(encoding) == 0 && !source.parses
	if isQuick && len(body) < minTabledBody {
		return false
	}
	if isQuick && source.newInARow.Load() >= maxNewBodies && source.newInARow.Add(1)%sampledBodies != 0 {
		return false
	}
	contentType, _ := m.header("Content-Type")
	key := keyOf(source.seeds, body, encoding, contentType)
	at, isNew := table.find(key)
	// Most replies only read the count, so that the cores need not pass it between them.
	count := source.newInARow.Load()
	switch {
	case isNew && count < maxNewBodies:
		source.newInARow.Add(1)
	case !isNew && count != 0:
		source.newInARow.Store(0)
	}
	// A page takes so long to parse that it is kept at first sight, unless the route's pages do not seem to repeat.
	if isNew && (!source.parses || count >= maxNewBodies) {
		return false
	}
	*memo = Memo{table: table, key: key, at: at, learned: memo.learned[:0]}
	if entry := at.Load(); entry != nil && entry.key == key {
		memo.isKnown, memo.answers = true, entry.answers
	}
	m.memo = memo
	return memo.isKnown
}

// Remember puts what was learned into the table. It is not for a body that could not be unpacked.
func (m *Message) Remember() {
	memo := m.memo
	if memo == nil || memo.isKnown && len(memo.learned) == 0 {
		return
	}
	memo.table.store(memo.at, &bodyEntry{memo.key, memo.answers + string(memo.learned)})
	const maxKept = 512 // each connection has a Memo
	if cap(memo.learned) > maxKept {
		memo.learned = nil
	}
}

// An answer is written as its question in four bytes, the length of its text in two, whether it was found in one, and its text.
// An entry is thus one string, which is small and which the garbage collector need not look into.
const answerHead = 7

// lookUp goes on from the last answer, since the questions mostly come in the order in which they were first asked.
func (memo *Memo) lookUp(question uint32) (text string, found, known bool) {
	at := memo.next
	for passed := 0; passed < len(memo.answers); {
		at %= len(memo.answers)
		head := []byte(memo.answers[at : at+answerHead])
		size := answerHead + int(binary.LittleEndian.Uint16(head[4:]))
		if binary.LittleEndian.Uint32(head) == question {
			memo.next = at + size
			return memo.answers[at+answerHead : at+size], head[6] == 1, true
		}
		at, passed = at+size, passed+size
	}
	return "", false, false
}

func (memo *Memo) learn(question uint32, text string, found bool) {
	if len(memo.answers)+len(memo.learned)+answerHead+len(text) > maxAnswerBytes {
		return
	}
	var head [answerHead]byte
	binary.LittleEndian.PutUint32(head[:], question)
	binary.LittleEndian.PutUint16(head[4:], uint16(len(text)))
	if found {
		head[6] = 1
	}
	memo.learned = append(append(memo.learned, head[:]...), text...)
}

// questions numbers the finders that are remembered.
var questions atomic.Uint32

// remembered asks find only what the table does not know. find may depend on nothing but the body and its Content-Type.
func remembered(find Finder) Finder {
	question := questions.Add(1)
	return func(m *Message) (string, bool) {
		if m.memo == nil {
			return find(m)
		}
		text, found, known := m.memo.lookUp(question)
		if !known {
			text, found = find(m)
			m.memo.learn(question, text, found)
		}
		return text, found
	}
}

// rememberedTest keeps only the answer, and not the text that was tested, which may be the whole page.
func rememberedTest(ask Tester) Tester {
	find := remembered(func(m *Message) (string, bool) {
		holds, found := ask(m)
		if holds {
			return "y", found
		}
		return "", found
	})
	return func(m *Message) (bool, bool) {
		text, found := find(m)
		return text != "", found
	}
}

// BodyContains returns a Finder that gives no text, and only says whether the body has this one.
func BodyContains(text []byte) Finder {
	return remembered(func(m *Message) (string, bool) { return "", bytes.Contains(m.Plain(), text) })
}
