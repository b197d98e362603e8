package journal

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzJournal(f *testing.F) {
	for _, seed := range []string{headerLine + faultLine + "\n" + keyLine + "\n", headerLine + faultLine + "\n" + `{"undone":"lag"}` + "\n" + `{"restored":{"id":"k","route":"w"}}`,
		headerLine + `{"fault":{"step":"a","undo":{"command":{}}}}`, headerLine + `{"fault":{"step":"a","undo":{"cache":{"limits":[{}]}}}}`, headerLine + `{"fault":{"step":"a","undo":{"remove_toxic":{}}}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pending, _, err := parse(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, fault := range pending.Faults {
			_, _ = fault.Undo.ByHand(), fault.Undo.Needs()
			_, _ = fault.Undo.Hosts(nil)
		}
		for _, key := range pending.Keys {
			if len(key.Cells) != len(pending.Columns()) {
				t.Errorf("%+v does not fit the columns", key)
			}
		}
	})
}

const (
	headerLine = `{"header":{"format":1,"columns":["sku"]}}` + "\n"
	faultLine  = `{"fault":{"step":"lag","undo":{"resume_replay":true}}}`
	keyLine    = `{"key":{"id":"k","route":"w","original":"1","cells":["k"]}}`
)

func TestNoRecordIsPassedOver(t *testing.T) {
	for _, line := range []string{faultLine + keyLine, faultLine[:len(faultLine)-1] + "," + keyLine[1:], "{}", "null"} {
		if _, _, err := parse(strings.NewReader(headerLine + line + "\n")); !strings.Contains(fmt.Sprint(err), "line 2 is not one record") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
