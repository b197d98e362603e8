package journal

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/cachedrill/cachedrill/internal/base/digest"
	"github.com/cachedrill/cachedrill/results"
)

// KeyID tells a journal's keys apart. Route is the write route that restores the key.
type KeyID struct {
	ID    string `json:"id"`
	Route string `json:"route"`
}

// Key is a key that may have been changed, with all that restoring it takes.
// A later record of the same KeyID replaces an earlier one.
type Key struct {
	KeyID
	Original string `json:"original"`
	// Bytes stands in for an Original that is not UTF-8, which JSON could not hold.
	Bytes []byte `json:"bytes,omitempty"`
	// JSON is Original with its type, if that is known.
	JSON string `json:"json,omitempty"`
	// Absent is set if the key did not exist, so that the route deletes it.
	Absent bool `json:"absent,omitempty"`
	// Private is set if no report may show Original, as with a cache's raw entry or a whole object.
	Private bool `json:"private,omitempty"`
	// ByOthers is set if Original is a value that someone else wrote during the run.
	ByOthers bool `json:"by_others,omitempty"`
	// Persona names the persona whose request restores the key, if any.
	Persona string `json:"persona,omitempty"`
	// Cells is the key's row in the key file, so that undoing does not need that file.
	// A column that no restoring request uses is empty, and one that is a credential is masked.
	Cells []string `json:"cells,omitempty"`

	// Source is the read route that shows what is stored. It is empty if there is none, or if FromDatabase is set.
	Source       string `json:"source,omitempty"`
	FromDatabase bool   `json:"from_database,omitempty"`
	// Before has what the other routes that show the key's writes showed before the run.
	Before []Shown `json:"before,omitempty"`
	// Reply is the whole reply that held the original, with its credentials masked.
	// A journal that is read leaves it on disk: see ReplyOf.
	Reply string `json:"reply,omitempty"`
	// Noise is how many words of a Reply that is no JSON change from one read to the next.
	Noise int `json:"noise,omitempty"`

	// Notes are what was recorded of the key afterwards, in order.
	Notes []Note `json:"-"`
	// replyIn is the line that has Reply, if there is one.
	replyIn place
}

// place is where a line lies in the file.
type place struct{ at, size int64 }

// Reply is a key's whole reply, which stays in the journal until it is needed.
type Reply struct {
	file *os.File
	place
}

// ReplyOf returns the reply of a key that Open has listed, or nil if it has none. It can be read until Close.
func (j *Journal) ReplyOf(key Key) *Reply {
	if key.replyIn.size == 0 {
		return nil
	}
	return &Reply{j.file, key.replyIn}
}

// Read reads the reply from the file.
func (r *Reply) Read() ([]byte, error) {
	line := make([]byte, r.size)
	if _, err := r.file.ReadAt(line, r.at); err != nil {
		return nil, err
	}
	var found struct{ Key struct{ Reply string } }
	if err := json.Unmarshal(line, &found); err != nil {
		return nil, err
	}
	return []byte(found.Key.Reply), nil
}

// Shown is a value that a read route showed.
type Shown struct {
	Route string        `json:"route"`
	Value results.Value `json:"value"`
}

// Note is something that the run did to a key, or learnt of it. One field is set beside the KeyID.
type Note struct {
	KeyID
	// Writing has values that may be sent from now on.
	Writing []results.Value `json:"writing,omitempty"`
	// Refused is one of them that the target turned down.
	Refused *results.Value `json:"refused,omitempty"`
	// Shown is one of them that was read.
	Shown *Shown `json:"shown,omitempty"`
	// Compared has the fields that differed between the replies just before and just after a write.
	Compared *Compared `json:"compared,omitempty"`
	// Unexplained is a value that the key held after its restore, and that the run never sent.
	Unexplained *results.Value `json:"unexplained,omitempty"`
}

// Compared maps each changed field's path to a hash of what the write left there.
type Compared struct {
	// Route names the write route whose write it was.
	Route   string            `json:"route,omitempty"`
	Changed map[string]string `json:"changed,omitempty"`
	// Damaged is set if they are known to be damage, because the restore did not bring them back.
	Damaged bool `json:"damaged,omitempty"`
}

// restored closes a key: it was read back, or holds someone else's value.
type restored struct {
	KeyID
	ByOthers bool `json:"by_others,omitempty"`
}

// Changing returns once the keys and the notes are safe on disk.
func (j *Journal) Changing(keys []Key, notes ...Note) error {
	var records []record
	for i := range keys {
		records = append(records, record{Key: &keys[i]})
	}
	for i := range notes {
		records = append(records, record{Note: &notes[i]})
	}
	return j.save(records...)
}

// Note does not wait for the disk. It outlives the process all the same, and if it is lost a later undo is only more cautious.
func (j *Journal) Note(note Note) { _, _ = j.append(record{Note: &note}) }

// Restored notes that nothing is left to do for the key. If the note is lost, the key is only read again.
func (j *Journal) Restored(id KeyID, byOthers bool) {
	_, _ = j.append(record{Restored: &restored{id, byOthers}})
}

// Unrestored describes the key for a report.
func (k Key) Unrestored(problem string) results.Unrestored {
	left := results.Unrestored{Key: k.ID, Route: k.Route, Persona: k.Persona, Original: results.Value{Text: k.Original, Absent: k.Absent}, Problem: problem}
	if k.Private {
		left.Original.Text, left.InJournal = string(digest.Append(nil, k.Original)), true
	}
	return left
}

// RestoreByHand tells a person how to put a key back.
func RestoreByHand(key results.Unrestored) string {
	const maxShown = 200
	text := fmt.Sprintf("set %q back to %q, as write route %s does", key.Key, key.Original.Text, key.Route)
	switch {
	case key.Original.Absent:
		text = fmt.Sprintf("delete %q, which did not exist before the run, as write route %s does", key.Key, key.Route)
	case key.InJournal, len(key.Original.Text) > maxShown:
		text = fmt.Sprintf("put %q back as undo.jsonl has it, under original and reply", key.Key)
	}
	if key.Persona != "" {
		return "as " + key.Persona + ", " + text
	}
	return text
}
