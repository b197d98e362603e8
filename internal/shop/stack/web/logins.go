package web

import (
	"encoding/json"
	"net/url"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
