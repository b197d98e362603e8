package web

import (
	"net/url"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
