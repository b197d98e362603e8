package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
)

type routes struct {
	shop    *shop.Shop
	metrics fasthttp.RequestHandler
}

// Handler answers all of the shop's routes.
func Handler(s *shop.Shop) fasthttp.RequestHandler {
	return (&routes{shop: s, metrics: metricsHandler(s)}).serve
}

func (r *routes) serve(ctx *fasthttp.RequestCtx) {
	// The path as sent, so that an id may hold an escaped slash or dots.
	path := ctx.URI().PathOriginal()
	if string(path) == "/metrics" {
		r.metrics(ctx)
		return
	}
	if rest, isPage := bytes.CutPrefix(path, []byte("/p/")); isPage {
		r.page(ctx, rest)
		return
	}
	if id, isPreview := bytes.CutPrefix(path, []byte("/preview/")); isPreview {
		r.preview(ctx, id)
		return
	}
	if id, isViews := bytes.CutPrefix(path, []byte("/admin/views/")); isViews {
		r.views(ctx, id)
		return
	}
	if account, isLogin := bytes.CutPrefix(path, []byte("/logins/")); isLogin {
		r.login(ctx, account)
		return
	}
	if r.otherView(ctx, path) {
		return
	}
	serve := r.shop.Serve
	path, admin := bytes.CutPrefix(path, []byte("/admin"))
	if rest, export := bytes.CutPrefix(path, []byte("/export")); export && !admin {
		path, serve = rest, r.shop.Export
	}
	escaped, routed := bytes.CutPrefix(path, []byte("/products/"))
	id, err := url.PathUnescape(string(escaped))
	switch {
	case !routed || id == "" && err == nil:
		fail(ctx, fasthttp.StatusNotFound, "no such route; try /products/ID, /admin/products/ID or /metrics")
	case err != nil:
		fail(ctx, fasthttp.StatusBadRequest, "the id is badly escaped; write a percent sign as %25")
	case !admin && (ctx.IsGet() || ctx.IsHead()):
		read(ctx, id, serve)
	case !admin:
		refuseMethod(ctx, "GET, HEAD")
	case ctx.IsGet() || ctx.IsHead():
		product, err := r.shop.ReadPrimary(id)
		reply(ctx, id, product, err, "}")
	case ctx.IsPut():
		writePrice(ctx, id, r.shop.SetPrice)
	case ctx.IsPost():
		ctx.SetStatusCode(fasthttp.StatusCreated)
		writePrice(ctx, id, r.shop.Create)
	case ctx.IsDelete():
		r.delete(ctx, id)
	default:
		refuseMethod(ctx, "GET, HEAD, PUT, POST, DELETE")
	}
}

func read(ctx *fasthttp.RequestCtx, id string, serve func(shop.Request) (shop.Answer, error)) {
	answer, err := serve(shop.Request{ID: id, Client: string(ctx.Request.Header.Peek("X-Client"))})
	ctx.Response.Header.Set("X-Cache", answer.Source.String())
	if answer.Source == shop.Degraded {
		ctx.SetContentType(contentType)
		ctx.Response.SwapBody(append(begin(ctx, id), `,"degraded":true}`...))
		return
	}
	reply(ctx, id, answer.Product, err, `,"degraded":false}`)
}

func (r *routes) delete(ctx *fasthttp.RequestCtx, id string) {
	if product, err := r.shop.Delete(id); err != nil || !product.Deleted {
		reply(ctx, id, product, err, "}")
		return
	}
	ctx.SetStatusCode(fasthttp.StatusNoContent)
}

func writePrice(ctx *fasthttp.RequestCtx, id string, write func(id string, price int64) (shop.Product, error)) {
	var body struct {
		Price *int64 `json:"price"`
	}
	if json.Unmarshal(ctx.PostBody(), &body) != nil || body.Price == nil {
		fail(ctx, fasthttp.StatusBadRequest, `the body has no whole price that fits 64 bits; send {"price": 3900}`)
		return
	}
	product, err := write(id, *body.Price)
	reply(ctx, id, product, err, "}")
}

const contentType = "application/json"

// reply appends its JSON by hand: the shop shares its cores with the load generator.
func reply(ctx *fasthttp.RequestCtx, id string, product shop.Product, err error, ending string) {
	switch {
	case errors.Is(err, shop.ErrTimeout), errors.Is(err, shop.ErrShed):
		fail(ctx, fasthttp.StatusServiceUnavailable, err.Error())
	case err != nil && StatusOf(err) != fasthttp.StatusServiceUnavailable:
		fail(ctx, StatusOf(err), err.Error())
	case err != nil:
		fail(ctx, fasthttp.StatusServiceUnavailable, "the database failed")
	case !product.Exists():
		fail(ctx, fasthttp.StatusNotFound, "no such product")
	default:
		body := strconv.AppendInt(append(begin(ctx, id), `,"price":`...), product.Price, 10)
		body = strconv.AppendInt(append(body, `,"version":`...), product.Version, 10)
		ctx.SetContentType(contentType)
		ctx.Response.SwapBody(append(body, ending...))
	}
}

// StatusOf is the HTTP status for one of the shop's errors.
func StatusOf(err error) int {
	switch {
	case errors.Is(err, shop.ErrMalformed):
		return fasthttp.StatusBadRequest
	case errors.Is(err, shop.ErrExists):
		return fasthttp.StatusConflict
	case errors.Is(err, shop.ErrLimited):
		return fasthttp.StatusTooManyRequests
	}
	return fasthttp.StatusServiceUnavailable
}

// begin borrows the response's buffer and opens a product's object in it.
func begin(ctx *fasthttp.RequestCtx, id string) []byte {
	return appendString(append(ctx.Response.SwapBody(nil)[:0], `{"id":`...), id)
}

func refuseMethod(ctx *fasthttp.RequestCtx, allowed string) {
	ctx.Response.Header.Set("Allow", allowed)
	fail(ctx, fasthttp.StatusMethodNotAllowed, "wrong method; use one of "+allowed)
}

func fail(ctx *fasthttp.RequestCtx, status int, message string) {
	ctx.SetStatusCode(status)
	ctx.SetContentType(contentType)
	body := []byte(`{"error":`)
	ctx.SetBody(append(appendString(body, message), '}'))
}

func appendString(body []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(text) // A string always encodes.
		return append(body, quoted...)
	}
	return append(append(append(body, '"'), text...), '"')
}
