package logs

import "testing"

func FuzzHAProxy(f *testing.F) { fuzzFormat(f, "haproxy") }
func FuzzW3C(f *testing.F)     { fuzzFormat(f, "w3c") }
func FuzzURLs(f *testing.F)    { fuzzFormat(f, "urls") }

func FuzzHAR(f *testing.F) {
	f.Add([]byte(`{"startedDateTime":"2026-03-01T14:05:00Z","request":{"method":"GET","url":"https://shop.example/a b"},"response":{"status":200}}`))
	fuzzFormat(f, "har")
}

// FuzzEnvelopes starts from lines as container runtimes and log shippers wrap them.
func FuzzEnvelopes(f *testing.F) {
	const start, end = `192.0.2.1 - - [01/Mar/2026:14:05:00 +0000] `, `\"GET /a HTTP/1.1\" 200 5`
	f.Add([]byte(`{"log":"` + start + end + `\n","stream":"stdout"}`))
	f.Add([]byte(`{"_source":{"message":"` + start + end + `"}}`))
	f.Add([]byte("2026-03-01T14:05:00Z stdout P " + start + "\n2026-03-01T14:05:00Z stdout F \"GET /a HTTP/1.1\" 200 5\n"))
	fuzzFormat(f, "combined")
}
