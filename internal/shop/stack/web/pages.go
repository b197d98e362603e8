package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// page is JSON and not HTML, so that a profile can point at its parts.
type page struct {
	ID       string `json:"id"`
	Price    int64  `json:"price"`
	Version  int64  `json:"version"`
	Cart     string `json:"cart,omitempty"`
	Currency string `json:"currency,omitempty"`
	Script   string `json:"script,omitempty"`
}

// PagePath is where a product's page is.
func PagePath(id string) string { return "/p/" + url.PathEscape(id) }

// page serves what follows /p/: "ID", "ID/link", or "ID/v3", which the link names.
func (r *routes) page(ctx *fasthttp.RequestCtx, path []byte) {
	origin := r.shop.Origin()
	config, _, _ := origin.Settings()
	refuse := func(status int, message string) {
		if status < fasthttp.StatusInternalServerError {
			setCacheControl(ctx, config.ErrorCacheControl)
		}
		fail(ctx, status, message)
	}
	escaped, part, _ := strings.Cut(string(path), "/")
	id, err := url.PathUnescape(escaped)
	version, _ := strconv.ParseInt(strings.TrimPrefix(part, "v"), 10, 64) // 0 unless the URL names one
	switch {
	case !ctx.IsGet() && !ctx.IsHead():
		refuseMethod(ctx, "GET, HEAD")
		return
	case err != nil || id == "" || part != "" && part != "link" && version < 1:
		refuse(fasthttp.StatusNotFound, "no such page; try /p/ID or /p/ID/link")
		return
	}
	answer, err := origin.Page(id, version)
	markSource(ctx, answer)
	switch theme := string(ctx.Request.Header.Peek("X-Theme")); {
	case err != nil:
		refuse(StatusOf(err), "the page cannot be rendered")
	case !answer.Exists() || answer.Version < version:
		refuse(fasthttp.StatusNotFound, "no such product")
	case part == "link":
		// Relative, so that it holds behind an edge that adds a prefix.
		sendJSON(ctx, config.LinkCacheControl, map[string]string{"href": "v" + strconv.FormatInt(answer.Version, 10)})
	case config.Shows("theme") && theme != "" && theme != "light" && theme != "dark":
		refuse(fasthttp.StatusBadRequest, "there is no theme "+theme)
	default:
		p := page{ID: id, Price: answer.Price, Version: answer.Version}
		p.personalise(&config, &ctx.Request.Header)
		sendJSON(ctx, config.CacheControl, p)
	}
}

// personalise adds what depends on who asks. The page does not say so with Vary, which many CDNs ignore.
func (p *page) personalise(config *shop.PageConfig, request *fasthttp.RequestHeader) {
	if user := request.Cookie("user"); config.Shows("cart") && len(user) > 0 {
		p.Cart = "cart-of-" + string(user)
	}
	if config.Shows("currency") {
		p.Currency = currencyFor(request.Peek("Accept-Language"))
	}
	if config.Shows("host") {
		p.Script = "https://" + cmp.Or(string(request.Peek("X-Forwarded-Host")), "shop.example") + "/shop.js"
	}
}

func currencyFor(languages []byte) string {
	for _, euro := range []string{"de", "es", "fr", "it", "nl"} {
		if bytes.HasPrefix(bytes.ToLower(languages), []byte(euro)) {
			return "EUR"
		}
	}
	return "USD"
}

func sendJSON[T any](ctx *fasthttp.RequestCtx, cacheControl string, body T) {
	setCacheControl(ctx, cacheControl)
	ctx.SetContentType(contentType)
	_ = json.NewEncoder(ctx).Encode(body) // Texts and numbers always encode.
}

func setCacheControl(ctx *fasthttp.RequestCtx, value string) {
	if value != "" {
		ctx.Response.Header.Set("Cache-Control", value)
	}
}
