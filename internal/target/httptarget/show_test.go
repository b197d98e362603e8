package httptarget

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/target"
)

func TestAShortTokenWithAnOddNameIsNotShown(t *testing.T) {
	const form = `<form method=post><input type=hidden name=q value=zq7><input name=price value=49></form><a href="/out?t=zq7">Leave</a>`
	for name, change := range map[string]func(*target.Write){
		"captured": func(w *target.Write) {
			w.Before[0].Capture = map[string]target.Capture{"q": {Field: target.Field{Regex: `t=(\w+)`}}}
			w.Form = map[string]string{"q": "${q}", "price": "${value}"}
		},
		"edited": func(w *target.Write) { w.Before, w.Form, w.Edit = nil, nil, &target.Edit{Form: "form", Field: "price"} },
	} {
		s := newMemberSite()
		log := exchanges.NewTrace(s.secrets.Redact)
		s.inputs.Tap = log
		s.changeWrite(change)
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			switch path := string(ctx.Path()); {
			case path == "/edit/1" && !ctx.IsPost():
				ctx.SetBodyString(form)
			case path == "/edit/1", path == "/p/1":
				ctx.Error("zq7 has run out", http.StatusGone)
			default:
				return false
			}
			return true
		}
		s.run(func() {
			s.write("5")
			s.ask(target.Request{ID: []byte("1"), AsWriter: true})
		})
		var out strings.Builder
		must(0, log.WriteTrace(&out))
		samples := fmt.Sprint(log.Failures(0))
		if strings.Contains(out.String()+samples, "zq7") || strings.Count(samples, "[secret] has run out") != 2 {
			t.Errorf("%s: %s\n%s", name, samples, &out)
		}
		for _, kept := range []string{"/edit/1", "name=price value=49", "price=5", "q=[secret]"} {
			if !strings.Contains(out.String(), kept) {
				t.Errorf("%s: %s is not in:\n%s", name, kept, &out)
			}
		}
	}
}
