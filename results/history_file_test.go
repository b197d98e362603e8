package results

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"reflect"
	"testing"
	"time"
)

func TestManyWatchesAreReadBackWholeWhetherOrNotTheFileCanSeek(t *testing.T) {
	const keys = watchesPerWrite + 1
	var file bytes.Buffer
	r := NewRecorder(&file, Plan{Tick: time.Second, Duration: time.Minute}, func(text string) string { return text })
	var watches []*Watch
	for n := range keys {
		watches = append(watches, r.Watch(fmt.Sprint("k", n), "page"))
		watches[n].Observe(Observation{Text: []byte("1"), Sent: 1, Ended: 2, Miss: true})
	}
	if _, err := r.Flush(time.Second); err != nil {
		t.Fatal(err)
	}
	watches[keys-1].Observe(Observation{Text: []byte("1.0"), Sent: 3, Ended: 4, Hit: true})
	if err := r.Finish(time.Minute, End{}); err != nil {
		t.Fatal(err)
	}

	want := Sighting{Key: fmt.Sprint("k", keys-1), Route: "page", Value: Value{Text: "1"}, FirstEnd: 2, LastSent: 3, Count: 2, Hits: 1, Misses: 1, LastMissSent: 1, LastMissEnd: 2}
	if size := measureHistory(bytes.NewReader(file.Bytes()), maphash.MakeSeed()); size != (historySize{sightings: keys}) {
		t.Errorf("measured %+v", size)
	}
	for _, source := range []io.Reader{bytes.NewReader(file.Bytes()), &file} {
		recording, err := Read(source)
		if err != nil {
			t.Fatal(err)
		}
		if got := recording.Sightings; len(got) != keys || !reflect.DeepEqual(got[keys-1], want) {
			t.Errorf("got %d sightings, the last of them %+v", len(got), got[len(got)-1])
		}
	}
}
