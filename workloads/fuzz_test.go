package workloads

import (
	"bytes"
	"net/url"
	"regexp"
	"testing"
)

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`SKU-\d{6}`, `(?i)a|bc?|[^x]+$`, `^(\pL{2}|.)*`, `(a?){30}a{30}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := compileLanguage(text)
		if err != nil {
			return
		}
		whole := regexp.MustCompile(text)
		whole.Longest()
		for _, index := range []uint64{0, ids.size() / 2, ids.size() - 1} {
			if id := ids.appendAt(nil, index, 1); len(id) == 0 || !bytes.Equal(whole.Find(id), id) {
				t.Errorf("id number %d is %q", index, id)
			}
		}
	})
}

func FuzzRate(f *testing.F) {
	for _, seed := range []string{"max", "1500/s", "0.1/h", "1e308/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate, back Rate
		if rate.UnmarshalText([]byte(text)) == nil && (back.UnmarshalText([]byte(rate.String())) != nil || back != rate) {
			t.Errorf("%s reads back as %s", rate, back)
		}
	})
}

func FuzzKeyFormat(f *testing.F) {
	f.Add("k${n}", int64(1000), "k007")
	f.Add("1${n:6}1", int64(1e12), "10000011")
	f.Add("PRD${snowflake}", int64(5), "PRD00000000001")
	f.Fuzz(func(t *testing.T, format string, count int64, id string) {
		catalog, err := Keys{Count: count, Format: format}.Open()
		if err != nil {
			return
		}
		for _, want := range []int64{1, count/2 + 1, count} {
			if rank, _ := catalog.Rank(catalog.ID(want)); rank != want {
				t.Errorf("key %d, %q, is taken for key %d", want, catalog.ID(want), rank)
			}
		}
		if rank, exists := catalog.Rank(id); exists && catalog.ID(rank) != id {
			t.Errorf("the id is taken for %q", catalog.ID(rank))
		}
	})
}

func FuzzQueryParameter(f *testing.F) {
	f.Add("utm source", "a&b=${random}$${id}", "k1\r\n#")
	f.Fuzz(func(t *testing.T, name, value, id string) {
		w := Workload{Query: map[string][]string{name: {value}}}
		if _, err := w.parameters(); err != nil {
			return
		}
		request := Request{ID: []byte(id)}
		w.variation(1, Share{}).vary(&request)
		sent, err := url.ParseQuery(string(request.Query))
		if err != nil || bytes.ContainsAny(request.Query, " #\r\n") || len(request.Query) > 0 && (len(sent) != 1 || len(sent[name]) != 1) {
			t.Errorf("the query is %q", request.Query)
		}
	})
}
