package web

import (
	"bytes"
	"net/url"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
