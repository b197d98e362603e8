package template

import "testing"

func TestSlugsPathsAndURLs(t *testing.T) {
	for _, c := range [][3]string{
		{"/p/${id:path}?q=${id:path}", "a b/../c?d%", "/p/a%20b/%2E%2E/c%3Fd%25?q=a%20b%2F..%2Fc%3Fd%25"},
		{"${id}", "/a%2Fb?c=1,2&u=http://x/y#top", "/a%2Fb?c=1,2&u=http://x/y"},
		{"${id}", "https://user:pass@other.example:8443/é x\r\n", "/%C3%A9%20x%0D%0A"},
		{"${id}", "https://other.example?a", "/?a"},
		{"${id}", "@other.example", "/@other.example"},
		{"${env:API}/p/${id}", "a/b", "/s/API/p/a%2Fb"},
	} {
		if got := fill(t, c[0], URLPath, c[1]); got != c[2] || !IsPath(c[0]) {
			t.Errorf("%s with %q: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
	if IsPath("p/${id}") || IsPath("${id}?a=1") {
		t.Error("text without a slash, or with two queries, is taken for a path")
	}
}
