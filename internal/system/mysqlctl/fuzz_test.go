package mysqlctl

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
)

func FuzzURL(f *testing.F) {
	f.Add("p@ss/#?", "[::1]:3307/shop?ssl-mode=required")
	f.Add("1", "/shop?socket=(/run/a+b)")
	f.Fuzz(func(t *testing.T, password, rest string) {
		if strings.Contains(password+rest, "ssl-c") || strings.Contains(password+rest, "ssl-k") || strings.Contains(rest, "%") || strings.Contains(password+rest, "s3cret") {
			return // the first three could name a file
		}
		a, err := parse("mysql://" + url.UserPassword("drill", password).String() + "@" + rest)
		if err == nil && (a.host+a.socket == "" || a.config.Passwd != password && !strings.Contains(rest, "@")) {
			t.Errorf("it reads as %+v", a.config)
		}
		_, err = parse("mysql://drill:" + strings.ReplaceAll(password, "%", "") + "s3cret@" + rest)
		if strings.Contains(strings.ToLower(fmt.Sprint(err)), "s3cret") {
			t.Errorf("the password is shown: %v", err)
		}
	})
}

// FuzzGTIDs writes a set as MySQL does, with a step for each byte: another source, a tag, a number or a range.
func FuzzGTIDs(f *testing.F) {
	f.Add([]byte{3, 2, 1, 7, 0, 1, 6})
	f.Fuzz(func(t *testing.T, steps []byte) {
		uuid, source, text, last := "3e11fa47-1", "3e11fa47-1", "3e11fa47-1", int64(0)
		want := map[string]int64{}
		for i, step := range steps {
			switch step % 4 {
			case 0:
				uuid = fmt.Sprintf("3e11fa47-0%d", i)
				source, text, last = uuid, text+",\n"+uuid, 0
			case 1:
				tag := fmt.Sprintf(":_%d", i)
				source, text, last = uuid+tag, text+tag, 0
			case 2:
				last += int64(step)
				text, want[source] = fmt.Sprintf("%s:%d", text, last), last
			default:
				text, want[source] = fmt.Sprintf("%s:%d-%d", text, last+2, last+int64(step)), last+int64(step)
				last = want[source]
			}
		}
		got := lastGTIDs(text)
		if !maps.Equal(got, want) {
			t.Errorf("%s reads as %v, want %v", text, got, want)
		}
	})
}

// firstWords passes over blanks, brackets and comments one by one, as the server's lexer does.
func firstWords(query string) string {
	for {
		query = strings.TrimLeft(query, " \t\n\f\r(")
		switch {
		case strings.HasPrefix(query, "#"), strings.HasPrefix(query, "--") && (len(query) == 2 || query[2] <= ' ' || query[2] == 0x7f):
			_, query, _ = strings.Cut(query, "\n")
		case strings.HasPrefix(query, "/*") && !strings.HasPrefix(query[2:], "!") && !strings.HasPrefix(query[2:], "M!"):
			_, query, _ = strings.Cut(query[2:], "*/")
		default:
			return query
		}
	}
}

func FuzzOnlyASelectIsRun(f *testing.F) {
	for _, seed := range []string{"/**/(SELECT 1)", "-- select\nDROP TABLE t", "/*M*/ with /*! x */", "#\n--\n/* * / */select"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if isSelect(query) != beginsSelect.MatchString(firstWords(query)) {
			t.Errorf("it is a SELECT: %t, and begins with %q", isSelect(query), firstWords(query))
		}
	})
}
