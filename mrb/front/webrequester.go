package front

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
	"github.com/mrb-broker/mrb/internal/magic"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/mrb/router"
	"github.com/mrb-broker/mrb/mrb/spool"
)

// This file translates the URLs of Magic's web requester into ordinary requests.

// maxForm bounds the form fields that are read into memory. Files in a multipart form are not.
const maxForm = 4 << 20

const plainForm, multipartForm = "application/x-www-form-urlencoded", "multipart/form-data"

func isWebRequester(path []byte) bool {
	switch strings.ToLower(string(path)) {
	case "/", "/scripts/mgrqispi.dll", "/cgi-bin/mgrqcgi.exe":
		return true
	}
	return false
}

func (f *Front) serveWebRequester(ctx *fasthttp.RequestCtx) {
	var body call.Call
	var h head
	q, err := f.translate(ctx, &h, &body)
	if err != nil {
		if body.Large != nil {
			body.Large.Close()
		}
		refuse(ctx, err)
		return
	}
	q.Body, q.Large = append(q.Body, body.Body...), body.Large
	connOf(ctx).peer.session.Count(q.Size())
	connOf(ctx).exchange.run(ctx, f.jobOf(q, &h))
}

// translate returns the request, and reads what the engine gets as its body into body.
func (f *Front) translate(ctx *fasthttp.RequestCtx, h *head, body *call.Call) (*router.Request, *api.Error) {
	if refusal := f.rehearseWeb(ctx); refusal != nil {
		return nil, refusal
	}
	s := f.settings.Load()
	params, isForm, refusal := f.readParameters(ctx, body, s.requestLimit)
	if refusal != nil {
		return nil, refusal
	}
	asked, err := magic.Translate(params)
	if err != nil {
		return nil, api.Refused(api.BadRequest, "%v", err)
	} else if asked.Application == "" {
		return nil, api.Refused(api.NotFound, "this is an mrb broker; call an application at %s{application}/{program}, or name it in appname=", appsPath)
	}
	route, refusal := f.Router.Route([]byte(asked.Application))
	uri, rest := asked.Path(), magic.Encode(asked.Params)
	if isForm && refusal == nil {
		refusal = f.Spool.Read(body, strings.NewReader(rest), int64(len(rest)), s.requestLimit)
	} else if rest != "" {
		uri += "?" + rest
	}
	if refusal != nil {
		return nil, refusal
	}
	q := f.Router.NewRequest(route)
	*h = head{method: ctx.Method(), uri: []byte(uri), prefix: route.Prefix, header: headerFor(asked, ctx.Request.Header.RawHeaders()), http: true}
	if refusal = describe(q, s.rules, &connOf(ctx).peer, h); refusal != nil {
		q.Release()
		return nil, refusal
	}
	return q, nil
}

// rehearseWeb refuses a request before its body is read, if its URL and headers tell the application and the caller.
func (f *Front) rehearseWeb(ctx *fasthttp.RequestCtx) *api.Error {
	h := &ctx.Request.Header
	if size := h.ContentLength(); size <= 0 && size != chunked || !f.settings.Load().rules.HasGroups() {
		return nil
	}
	_, query, _ := bytes.Cut(requestTarget(ctx), []byte("?"))
	params, _ := magic.ParseQuery(query) // translate reports any fault
	asked, _ := magic.Translate(params)
	route, _ := f.Router.Route([]byte(asked.Application))
	kind, _, _ := mime.ParseMediaType(string(h.ContentType()))
	if route == nil || (kind == plainForm || kind == multipartForm) && (asked.User == "" || asked.Password == "") {
		return nil
	}
	return f.rehearse(ctx, route, headerFor(asked, h.RawHeaders()))
}

// headerFor says in headers what the parameters ask for.
func headerFor(asked magic.Request, sent api.Header) (h api.Header) {
	if h = append(h, sent...); asked.User == "" {
		asked.Password = "" // alone it is Magic's way to give the broker's password, which no engine may see
	}
	for _, line := range [][2]string{
		{api.HeaderPriority, asked.Priority}, {api.HeaderContext, asked.Context}, {"Authorization", wire.Basic(asked.User, asked.Password)},
	} {
		if line[1] != "" {
			h.Add(line[0], line[1])
		}
	}
	if asked.EndContext {
		h.Add(api.HeaderContextEnd, "Y")
	}
	return h
}

// readParameters returns those of the query and the form. A plain form is read as
// parameters; any other body is spooled, a multipart one without its reserved fields.
func (f *Front) readParameters(ctx *fasthttp.RequestCtx, body *call.Call, limit spool.Limit) (params []magic.Param, isForm bool, refusal *api.Error) {
	_, text, _ := bytes.Cut(requestTarget(ctx), []byte("?"))
	in, size := requestBody(ctx)
	var fields []magic.Param
	switch kind, options, _ := mime.ParseMediaType(string(ctx.Request.Header.ContentType())); {
	case kind == plainForm && size != 0:
		form, err := io.ReadAll(io.LimitReader(in, maxForm+1))
		if len(form) > maxForm {
			return nil, true, api.Refused(api.RequestTooLarge, "a web requester's form holds at most %d bytes; send it as multipart/form-data", maxForm)
		} else if err != nil || size >= 0 && size != int64(len(form)) {
			return nil, true, api.Refused(api.BadRequest, "the form broke off; send it again")
		}
		text, isForm = bytes.Join([][]byte{text, form}, []byte("&")), true
	case kind == multipartForm && size != 0:
		rest, out := io.Pipe()
		var sorter sync.WaitGroup
		sorter.Go(func() { out.CloseWithError(sortParts(in, out, options["boundary"], &fields)) })
		refusal = f.Spool.Read(body, rest, -1, limit)
		rest.Close()
		sorter.Wait()
	default:
		refusal = f.Spool.Read(body, in, size, limit)
	}
	params, err := magic.ParseQuery(text)
	if err != nil {
		return nil, isForm, api.Refused(api.BadRequest, "%v", err)
	}
	return append(params, fields...), isForm, refusal
}

// sortParts copies a multipart form to out, except for its reserved fields.
func sortParts(in io.Reader, out io.Writer, boundary string, reserved *[]magic.Param) error {
	parts, kept := multipart.NewReader(in, boundary), multipart.NewWriter(out)
	err := kept.SetBoundary(boundary)
	for room := int64(maxHead); err == nil; {
		var part *multipart.Part
		if part, err = parts.NextRawPart(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that broke off
			return kept.Close()
		} else if err != nil {
			break
		}
		var to io.Writer
		if name := part.FormName(); magic.IsReserved(name) {
			var value []byte
			value, err = io.ReadAll(io.LimitReader(part, room))
			if room -= int64(len(name) + len(value)); room <= 0 {
				err = errors.New("its reserved fields are too long")
			}
			*reserved = append(*reserved, magic.Param{Name: name, Value: string(value)})
		} else if to, err = kept.CreatePart(part.Header); err == nil {
			_, err = io.Copy(to, part)
		}
	}
	return api.Refused(api.BadRequest, "the multipart form cannot be read: %v", err)
}
