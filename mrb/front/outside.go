package front

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/router"
	"github.com/mrb-broker/mrb/mrb/spool"
)

const (
	appsPath = "/apps/"
	chunked  = -1 // fasthttp's ContentLength
)

// serveOutside is BrokerPort.
func (f *Front) serveOutside(ctx *fasthttp.RequestCtx) {
	target := requestTarget(ctx)
	if bytes.HasPrefix(target, []byte(appsPath)) {
		f.serveApplication(ctx, target)
		return
	}
	path, _, _ := bytes.Cut(target, []byte("?"))
	switch top, _, _ := bytes.Cut(bytes.TrimPrefix(path, []byte("/")), []byte("/")); {
	case string(path) == wire.Path:
		f.upgradeRequester(ctx)
	case string(top) == "api" || string(top) == "monitor":
		f.redirectInside(ctx, target)
	case isWebRequester(path):
		f.serveWebRequester(ctx)
	default:
		f.operate(ctx, f.outside)
	}
}

// requestTarget is the path and query exactly as they were sent.
func requestTarget(ctx *fasthttp.RequestCtx) []byte {
	target := ctx.Request.Header.RequestURI()
	if target[0] == '/' {
		return target
	}
	if _, rest, absolute := bytes.Cut(target, []byte("://")); absolute && bytes.IndexByte(rest, '/') >= 0 {
		return rest[bytes.IndexByte(rest, '/'):]
	}
	return target
}

func (f *Front) redirectInside(ctx *fasthttp.RequestCtx, target []byte) {
	host := net.JoinHostPort(hostOf(ctx), strconv.Itoa(f.settings.Load().insidePort))
	scheme := "http://"
	if connOf(ctx).encrypted() {
		scheme = "https://"
	}
	ctx.Response.Header.Set("Location", scheme+host+string(target))
	ctx.SetStatusCode(fasthttp.StatusTemporaryRedirect)
}

// hostOf is the Host header without its port.
func hostOf(ctx *fasthttp.RequestCtx) string {
	return (&url.URL{Host: string(ctx.Request.Header.Host())}).Hostname()
}

// route finds the application of a target under appsPath, and where its program begins.
func (f *Front) route(target []byte) (route *router.Route, program int, err *api.Error) {
	name := target[len(appsPath):]
	if end := bytes.IndexAny(name, "/?"); end >= 0 {
		name = name[:end]
	}
	program = len(appsPath) + len(name)
	if bytes.IndexByte(name, '%') >= 0 {
		decoded, err := url.PathUnescape(string(name))
		if err != nil {
			return nil, 0, api.Refused(api.BadRequest, "the application's name is not percent-encoded properly")
		}
		name = []byte(decoded)
	}
	route, err = f.Router.Route(name)
	return route, program, err
}

// expect refuses a body before it is sent, where it would be refused after.
func (f *Front) expect(ctx *fasthttp.RequestCtx) int {
	if !f.admit(ctx) {
		return ctx.Response.StatusCode()
	}
	s, size := f.settings.Load(), int64(ctx.Request.Header.ContentLength())
	var err *api.Error
	if target := requestTarget(ctx); bytes.HasPrefix(target, []byte(appsPath)) {
		var route *router.Route
		if route, _, err = f.route(target); err == nil {
			err = cmp.Or(f.rehearse(ctx, route, ctx.Request.Header.RawHeaders()), s.requestLimit.Check(size))
		}
	} else if path, _, _ := bytes.Cut(target, []byte("?")); isWebRequester(path) {
		err = f.rehearseWeb(ctx)
	}
	if err == nil {
		return fasthttp.StatusContinue
	}
	refuse(ctx, err)
	return err.Status
}

// rehearse returns why a request with this header would be refused, whatever its body.
func (f *Front) rehearse(ctx *fasthttp.RequestCtx, route *router.Route, header api.Header) *api.Error {
	q := f.Router.NewRequest(route)
	defer q.Release()
	return describe(q, f.settings.Load().rules, &connOf(ctx).peer, &head{method: ctx.Method(), header: header, http: true})
}

func (f *Front) serveApplication(ctx *fasthttp.RequestCtx, target []byte) {
	route, program, err := f.route(target)
	if err != nil {
		refuse(ctx, err)
		return
	}
	s, c := f.settings.Load(), connOf(ctx)
	c.out.Limit = s.commTimeout
	q := f.Router.NewRequest(route)
	h := head{method: ctx.Method(), uri: target[program:], prefix: target[:program], header: ctx.Request.Header.RawHeaders(), http: true}
	err = describe(q, s.rules, &c.peer, &h)
	if body, size := requestBody(ctx); err == nil && size != 0 {
		err = f.Spool.Read(&q.Call, body, size, s.requestLimit)
	}
	if err != nil {
		q.Release()
		refuse(ctx, err)
		return
	}
	c.peer.session.Count(q.Size())
	c.exchange.run(ctx, f.jobOf(q, &h))
}

// requestBody returns the body, and its size or -1.
func requestBody(ctx *fasthttp.RequestCtx) (io.Reader, int64) {
	size, body := int64(ctx.Request.Header.ContentLength()), ctx.RequestBodyStream()
	switch {
	case body == nil:
		return http.NoBody, 0
	case size == chunked || size > spool.Small:
		return patientReader{body, connOf(ctx)}, size
	}
	return body, size // headTimeout covers it
}
