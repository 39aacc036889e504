package front

import (
	"encoding/json"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
)

func writeJSON(ctx *fasthttp.RequestCtx, status int, contentType string, v any) {
	ctx.Response.ResetBody()
	ctx.SetStatusCode(status)
	ctx.SetContentType(contentType)
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	ctx.Response.Header.Set("Cache-Control", "no-store")
	_ = json.NewEncoder(ctx).Encode(v) // views are plain data, and ctx is a buffer
}

// writeProblem answers with one of the broker's own errors.
func writeProblem(ctx *fasthttp.RequestCtx, err *api.Error) {
	writeJSON(ctx, err.Status, api.ProblemType, err)
	h := &ctx.Response.Header
	h.Set(api.HeaderError, strconv.Itoa(int(err.Code)))
	if err.RequestID != 0 {
		h.Set(api.HeaderRequestID, strconv.FormatUint(err.RequestID, 10))
	}
	switch err.Code {
	case api.Authentication:
		h.Set("WWW-Authenticate", `Basic realm="mrb", charset="UTF-8"`)
	case api.QueueLimit, api.AppInUse, api.ShuttingDown, api.LoginUnavailable:
		h.Set("Retry-After", "1")
	}
}

// refuse answers a request whose body may be unread.
func refuse(ctx *fasthttp.RequestCtx, err *api.Error) {
	if size := ctx.Request.Header.ContentLength(); size > 0 || size == chunked {
		ctx.SetConnectionClose()
		connOf(ctx).linger = true
	}
	writeProblem(ctx, err)
}
