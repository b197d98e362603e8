package target

import (
	"net/http"
	"path"
	"strconv"
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestOnlyASuccessCanLackItsValue(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(path.Base(r.URL.Path))
		w.WriteHeader(status)
	})
	config := productConfig(url)
	product := config.Reads["product"]
	product.Expect = []int{200, 304, 429}
	config.Reads["product"] = product
	client := open(t, config)
	for status, want := range map[string]bool{"200": true, "304": false, "429": false} {
		if reply := get(client, status); reply.Fate != results.Answered || reply.NoValue != want {
			t.Errorf("status %s: got %+v", status, reply)
		}
	}
}
