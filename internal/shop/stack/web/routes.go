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
	markSource(ctx, answer)
	if answer.Source == shop.Degraded {
		ctx.SetContentType(contentType)
		ctx.Response.SwapBody(append(begin(ctx, id), `,"degraded":true}`...))
		return
	}
	reply(ctx, id, answer.Product, err, `,"degraded":false}`)
}

func markSource(ctx *fasthttp.RequestCtx, answer shop.Answer) {
	ctx.Response.Header.Set("X-Cache", answer.Source.String())
	if answer.PriceCached {
		ctx.Response.Header.Set("X-Price-Cache", shop.Hit.String())
	}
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
	case errors.Is(err, shop.ErrTimeout), errors.Is(err, shop.ErrShed), errors.Is(err, shop.ErrBusy):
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

// preview serves /preview/ID?at_least=VERSION, which no cache in front may keep.
func (r *routes) preview(ctx *fasthttp.RequestCtx, escaped []byte) {
	id, ok := readOf(ctx, escaped)
	if !ok {
		return
	}
	written, err := strconv.ParseInt(string(ctx.QueryArgs().Peek("at_least")), 10, 64)
	if err != nil {
		fail(ctx, fasthttp.StatusBadRequest, "a preview needs the version that was written; add it, as in ?at_least=8")
		return
	}
	ctx.Response.Header.Set("Cache-Control", "private, no-store")
	read(ctx, id, func(request shop.Request) (shop.Answer, error) { return r.shop.Preview(request, written) })
}

// views serves /admin/views/ID.
func (r *routes) views(ctx *fasthttp.RequestCtx, escaped []byte) {
	id, ok := readOf(ctx, escaped)
	if !ok {
		return
	}
	views, err := r.shop.Views(id)
	if err != nil {
		reply(ctx, id, shop.Product{}, err, "")
		return
	}
	ctx.SetContentType(contentType)
	ctx.Response.SwapBody(append(strconv.AppendInt(append(begin(ctx, id), `,"views":`...), views, 10), '}'))
}

// readOf returns the id of a request that may only read, or answers it with a refusal.
func readOf(ctx *fasthttp.RequestCtx, escaped []byte) (string, bool) {
	id, err := url.PathUnescape(string(escaped))
	switch {
	case err != nil:
		fail(ctx, fasthttp.StatusBadRequest, "the id is badly escaped; write a percent sign as %25")
	case !ctx.IsGet() && !ctx.IsHead():
		refuseMethod(ctx, "GET, HEAD")
	default:
		return id, true
	}
	return "", false
}

// otherView serves a product as its listing or the second region shows it. It reports false for any other path.
func (r *routes) otherView(ctx *fasthttp.RequestCtx, path []byte) bool {
	escaped, listed := bytes.CutPrefix(path, []byte("/listings/products/"))
	if !listed {
		var regional bool
		escaped, regional = bytes.CutPrefix(path, []byte("/region/products/"))
		if !regional {
			return false
		}
	}
	switch id, err := url.PathUnescape(string(escaped)); {
	case err != nil || id == "":
		fail(ctx, fasthttp.StatusBadRequest, "the id is missing or badly escaped; write a percent sign as %25")
	case !ctx.IsGet() && !ctx.IsHead():
		refuseMethod(ctx, "GET, HEAD")
	case listed:
		read(ctx, id, func(request shop.Request) (shop.Answer, error) { return r.shop.ReadListed(request.ID) })
	case r.shop.Region() == nil:
		fail(ctx, fasthttp.StatusNotImplemented, "the shop has no second region; start it with a profile that reads the route region")
	default:
		read(ctx, id, r.shop.Region().Serve)
	}
	return true
}

func loginStatus(admission shop.Admission) int {
	switch admission {
	case shop.Denied:
		return fasthttp.StatusUnauthorized
	case shop.Locked:
		return fasthttp.StatusLocked
	default:
		return fasthttp.StatusOK
	}
}

func (r *routes) login(ctx *fasthttp.RequestCtx, escaped []byte) {
	if !ctx.IsPost() {
		refuseMethod(ctx, "POST")
		return
	}
	var body struct {
		Password *string `json:"password"`
	}
	id, err := url.PathUnescape(string(escaped))
	if err != nil || json.Unmarshal(ctx.PostBody(), &body) != nil || body.Password == nil {
		fail(ctx, fasthttp.StatusBadRequest, `the id or the body cannot be read; send {"password": "..."} to /logins/ID`)
		return
	}
	admission, err := r.shop.Login(id, *body.Password)
	if err != nil {
		fail(ctx, fasthttp.StatusServiceUnavailable, "the attempt could not be recorded")
		return
	}
	source := shop.Miss
	if admission == shop.AdmittedFromCache {
		source = shop.Hit
	}
	ctx.Response.Header.Set("X-Cache", source.String())
	ctx.SetStatusCode(loginStatus(admission))
	ctx.SetContentType(contentType)
	page := strconv.AppendBool(append(begin(ctx, id), `,"locked":`...), admission == shop.Locked)
	ctx.Response.SwapBody(append(page, '}'))
}
