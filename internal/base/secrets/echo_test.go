package secrets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/template"
)

func TestASecretIsMaskedHoweverItIsEscaped(t *testing.T) {
	const secret = "a$b:c@d&e <'\"\\/+%41 \x02é🔑 TAIL"
	var fromEnv, fromFile Registry
	fromEnv.Add(secret)
	fromFile.AddColumn("token", 1, func(dst []byte, _ int) []byte { return append(dst, secret...) })
	for _, sent := range []struct {
		text   string
		syntax template.Syntax
	}{
		{"${s}", template.Plain}, {"/${s}/", template.URLPath}, {"/?a=${s}&b", template.URLPath}, {"a=${s}", template.Form},
		{"<a>${s}</a>", template.XML}, {`{"a": ${s}}`, template.JSON}, {`{"query": "a(b: \"${s}\")"}`, template.JSON},
	} {
		compiled, err := template.Compile(sent.text, sent.syntax, template.Scope{Variables: []string{"s"}})
		if err != nil {
			t.Fatal(err)
		}
		request := string(compiled.Append(nil, [][]byte{[]byte(secret)}))
		asJSON, _ := json.Marshal(request)
		for _, echo := range []string{request, string(asJSON), strconv.Quote(request), strconv.QuoteToASCII(request), strings.ReplaceAll(request, "'", `'\''`)} {
			for _, keeper := range []*Registry{&fromEnv, &fromFile} {
				if got := keeper.Redact(echo); strings.Count(got, Mask) != 1 || strings.Contains(got, "TAIL") {
					t.Errorf("%s came out as %s", echo, got)
				}
			}
			other := strings.ReplaceAll(echo, "TAIL", "tail")
			if got := fromEnv.Redact(other); got != other {
				t.Errorf("%s is no secret, and came out as %s", other, got)
			}
		}
	}
}

func TestPartsOfASecretAreMasked(t *testing.T) {
	basic := func(login string) string { return base64.StdEncoding.EncodeToString([]byte(login)) }
	var k Registry
	for _, secret := range []string{"Bearer only-the-token", "Basic " + basic("anna:decoded"), "https://ben:in%20url@shop.example", "overlap-1", "lap-1-two", "secret"} {
		k.Add(secret)
	}
	echo := "only-the-token decoded " + basic("ben:in url") + " overlap-1-two secret anna ben Bearer"
	want := strings.Repeat(Mask+" ", 5) + "anna ben Bearer"
	if got := k.Redact(echo); got != want || k.Redact(got) != want {
		t.Errorf("got %q, and then %q", got, k.Redact(got))
	}
}

func TestTokensInLoggedKeysAreMasked(t *testing.T) {
	var k Registry
	k.AddTokensInKeys()
	const ordinary = " /products/0123456789 /sessions/overview runs/session-replay-20260301"
	got := k.Redact("/a/eyJhbGciOiJIUzI1NiJ9.e30 /reset/9f86d081884c/done session:9f86d081884c" + ordinary)
	if got != "/a/[secret] /reset/[secret]/done session:[secret]"+ordinary {
		t.Errorf("got %q", got)
	}
}

func appendSession(dst []byte, row int) []byte {
	return append(strconv.AppendUint(append(dst, "sess"...), uint64(row+1)*0x9e3779b97f4a7c15, 36), '=')
}

func TestEveryCellOfAColumnIsMasked(t *testing.T) {
	const rows = 20_000
	var k Registry
	k.AddColumn("session", rows, appendSession)
	k.AddColumn("pin", rows, func(dst []byte, row int) []byte { return strconv.AppendInt(dst, int64(row), 10) })
	for row := range rows {
		absent := string(appendSession(nil, rows+row))
		got := k.Redact(fmt.Sprintf("for%s, not %s, at 4900", appendSession(nil, row), absent))
		if got != "for"+Mask+", not "+absent+", at 4900" {
			t.Fatalf("row %d came out as %q", row, got)
		}
	}
}

func BenchmarkFiveMillionCells(b *testing.B) {
	var k Registry
	b.Run("add", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			k.AddColumn("session", 5_000_000, appendSession)
		}
	})
	reply := strings.Repeat(`{"id": "k7", "title": "A \"red\" kettle &amp; lid", "link": "/p?q=a%20b+c"}`, 14)
	b.Run("redact", func(b *testing.B) {
		b.SetBytes(int64(len(reply)))
		for b.Loop() {
			k.Redact(reply)
		}
	})
}
