package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func quoted(text string) string { return string(must(json.Marshal(text))) }

func indented(text string) string {
	var out bytes.Buffer
	must(0, json.Indent(&out, []byte(text), "", "  "))
	return out.String()
}

func TestLinesAreFoundInTheirWrappings(t *testing.T) {
	const cri = "2026-03-01T20:00:00.123456789Z "
	long := strings.Repeat("x", 20<<10)
	for _, format := range []string{
		`{"time":"2026-03-01T14:05:0%d.5Z","method":"GET","path":"/p/%[1]d","status":404,"message":"done","events":[{"a":"]"}],"agent":"` + long + `"}`,
		`192.0.2.1 - - [01/Mar/2026:14:05:0%d +0000] "GET /p/%[1]d HTTP/1.1" 404 1 "-" "` + long + `"`,
		`192.0.2.1:1 [01/Mar/2026:14:05:0%d.100] web app/a 0/0/0/1/1 404 1 - - ---- 1/1/0/0/0 0/0 {` + long + `} "GET /p/%[1]d HTTP/1.1"`,
	} {
		a, b := fmt.Sprintf(format, 1), fmt.Sprintf(format, 2)
		each := func(wrap func(string) string, between string) string { return wrap(a) + between + wrap(b) }
		in := func(envelope string) func(string) string {
			return func(line string) string { return fmt.Sprintf(envelope, quoted(line)) }
		}
		docker := in(`{"log":%s,"stream":"stdout","time":"2026-03-01T20:00:00Z"}`)
		files := map[string]string{
			"CRI": each(func(line string) string { return cri + "stdout F " + line }, "\n"),
			"CRI in parts": each(func(line string) string {
				return cri + "stdout P " + line[:20] + "\n" + cri + "stderr F up\n" + cri + "stdout F " + line[20:]
			}, "\n"),
			"Docker":        each(func(line string) string { return docker(line[:16<<10]) + "\n" + docker(line[16<<10:]+"\n") }, "\n"),
			"Filebeat":      each(in(`{"@timestamp":"2026-03-01T20:00:00Z","log":{"offset":1},"message":%s}`), "\n"),
			"Logstash":      each(in(`{"@timestamp":"2026-03-01T20:00:00Z","path":"/var/log/access.log","message":%s}`), "\n"),
			"Fluentd":       each(in("2026-03-01T20:00:00Z\tweb\t"+`{"log":%s}`), "\n"),
			"CRI, shipped":  each(func(line string) string { return in(`{"MESSAGE":%s}`)(cri + "stdout F " + line) }, "\n"),
			"strings":       "[" + each(quoted, ",") + "]",
			"CloudWatch":    indented(`{"events":[` + each(in(`{"timestamp":1,"message":%s}`), ",") + `],"next":{"token":"a"}}`),
			"Elasticsearch": `{"took":1,"hits":{"total":{"value":2},"hits":[` + each(in(`{"_id":"a","_source":{"message":%s}}`), ",") + `]}}`,
		}
		if a[0] == '{' {
			files["lines"], files["array"], files["indented array"] = a+"\n"+b, "["+b+",\n"+a+"]", indented("["+a+","+b+"]")
			files["Google"] = `[{"jsonPayload":` + a + `},{"jsonPayload":` + b + `}]`
			files["indented objects"] = indented(a) + "\n" + indented(b)
		}
		for name, file := range files {
			if got := shown(Config{Log: saved(t, file)}); got != "14:05:01 /p/1 404|14:05:02 /p/2 404" {
				t.Errorf("%s of %.30s: got %.300s", name, a, got)
			}
		}
	}
}

func TestJSONFieldsAreFoundByTheirUsualNames(t *testing.T) {
	const at = `"2026-03-01T14:05:00.5Z"`
	for _, line := range []string{
		`{"time":"2026-03-01T14:09:00Z","StartUTC":` + at + `,"RequestMethod":"GET","RequestPath":"/a?b=1","OriginStatus":200,"DownstreamStatus":404}`,
		`{"start_time":` + at + `,"method":"GET","path":"/a?b=1","response_code":404}`,
		`{"timestamp":` + at + `,"httpRequest":{"requestMethod":"GET","requestUrl":"https://h/a?b=1","status":404}}`,
		`{"time":0.25,"time_local":"01/Mar/2026:14:05:00 +0000","request":"GET /a?b=1 HTTP/1.1","status":"404"}`,
		`{"@timestamp":` + at + `,"status":"info","http":{"request":{"method":"GET"},"response":{"status_code":404}},"url":{"path":"/a","query":"b=1"}}`,
		`{"msec":"1772373900.500","method":"GET","uri":"/a","args":"b=1","upstream_status":200,"bytes":512,"final_status":404}`,
	} {
		if got := shown(Config{Log: saved(t, line)}); got != "14:05:00 /a?b=1 404" {
			t.Errorf("%s: got %s", line, got)
		}
	}
	for status, missing := range map[string]bool{"status": false, "outcome": true} {
		r := must(Open(Config{Log: saved(t, `{"ts":`+at+`,"method":"GET","path":"/a","`+status+`":404}`)}, 1))
		if len(drain(r)) != 1 || r.Stats().NoStatus != missing {
			t.Errorf("%s: %+v", status, r.Stats())
		}
	}
}

func TestADocumentsEntriesAreLocated(t *testing.T) {
	r := must(Open(Config{Log: []string{"testdata/har.log"}}, 1))
	drain(r)
	var lines []int64
	for _, skip := range r.Stats().Skipped {
		lines = append(lines, skip.FirstLine)
	}
	if !slices.Equal(lines, []int64{11, 12, 13}) {
		t.Errorf("%+v", r.Stats().Skipped)
	}
	whole := fixture("har")
	cut, _, _ := strings.Cut(whole, "blob:")
	for want, c := range map[string]Config{
		"14:05:02 /t 200":            {Log: saved(t, whole), Hosts: []string{"ads.example"}},
		"is cut short after line 11": {Log: saved(t, cut)},
		"brackets do not match":      {Log: saved(t, `[{"a":`+strings.Repeat("[", 2*maxNesting))},
	} {
		if got := shown(c); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheBodiesInAHARFileAreNotHeld(t *testing.T) {
	const size = 4 << 20
	body := strings.Repeat(`\"`, size/4)
	log := saved(t, strings.NewReplacer(`{\"status\": 500}`, body, "blob:https", "data:"+body).Replace(fixture("har")))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := shown(Config{Log: log})
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > size || got != shown(Config{Log: saved(t, fixture("har"))}) {
		t.Errorf("got %.200s in %d bytes", got, used)
	}
}
