package stack

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/edge"
	"github.com/cachedrill/cachedrill/internal/shop/stack/web"
)

// withModelEdge serves the shop's pages a second time, through a modelled edge, under shop.EdgePrefix.
func withModelEdge(origin *shop.Origin, handler fasthttp.RequestHandler) fasthttp.RequestHandler {
	_, config, c := origin.Settings()
	model := edge.NewModel(c, config, handler)
	origin.PurgeWith(func(id string) {
		var ctx fasthttp.RequestCtx
		askToPurge(&ctx.Request, "", id)
		model.Serve(&ctx)
	})
	pages := []byte(shop.EdgePrefix + "/p/")
	return func(ctx *fasthttp.RequestCtx) {
		uri := ctx.Request.Header.RequestURI()
		if !bytes.HasPrefix(uri, pages) {
			handler(ctx)
			return
		}
		ctx.Request.SetRequestURI(string(uri[len(shop.EdgePrefix):]))
		model.Serve(ctx)
	}
}

func askToPurge(request *fasthttp.Request, edgeURL, id string) {
	request.SetRequestURI(edgeURL + web.PagePath(id))
	request.Header.Set(edge.PurgeHeader, "1")
}

// startEdge puts an edge in front of the shop's handler, and returns what the shop is to serve.
func (s *Stack) startEdge(ctx context.Context, kind Kind, o Options, origin *shop.Origin, handler fasthttp.RequestHandler) (fasthttp.RequestHandler, error) {
	s.System.ShopOrigin = origin
	if kind != Local || !o.Edge {
		s.EdgeURL = s.URL + shop.EdgePrefix
		return withModelEdge(origin, handler), nil
	}
	o.say("starting nginx")
	nginx, err := servers.StartNginx(ctx, func(port int) string {
		return edge.NginxBlock(o.Shop.Edge, o.Shop.Pages, strings.TrimPrefix(s.URL, "http://"), port)
	})
	if err != nil {
		return nil, err
	}
	s.onClose(nginx.Close)
	s.EdgeURL = nginx.URL()
	client := &fasthttp.Client{DisablePathNormalizing: true}
	origin.PurgeWith(func(id string) {
		const patience = 4 * time.Second
		var request fasthttp.Request
		askToPurge(&request, nginx.URL(), id)
		request.SetConnectionClose()
		_ = client.DoTimeout(&request, nil, patience) // The write stands, and a purge that failed shows as staleness.
	})
	return handler, nil
}
