package engine

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// HTTP returns a Handler that runs a standard http.Handler. It can flush, but
// not hijack or send trailers.
func HTTP(h http.Handler) Handler {
	return func(w *Reply, r *Request) {
		out := &responseWriter{reply: w, header: http.Header{}}
		req, err := httpRequest(r)
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		defer func() {
			if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
				w.Abort(http.ErrAbortHandler)
			} else if p != nil {
				panic(p)
			}
		}()
		h.ServeHTTP(out, req)
		out.begin(nil)
	}
}

func httpRequest(r *Request) (*http.Request, error) {
	u, err := url.ParseRequestURI(r.URI())
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, value := range r.Header.All() {
		header.Add(string(name), string(value))
	}
	forwarded := header.Get("X-Forwarded-For")
	peer := strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])
	req := &http.Request{
		Method: r.Method(), URL: u, RequestURI: r.URI(), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Host: header.Get("Host"), RemoteAddr: net.JoinHostPort(peer, "0"),
		Body: http.NoBody, ContentLength: r.Size,
	}
	header.Del("Host")
	if r.Size > 0 {
		req.Body = io.NopCloser(r)
	}
	return req.WithContext(r.Context()), nil
}

type responseWriter struct {
	reply  *Reply
	header http.Header
	fixed  bool // status and header can no longer change
	typed  bool // the content type is settled
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.fixed || status < http.StatusOK {
		return
	}
	w.reply.Status, w.fixed = status, true
	_, w.typed = w.header["Content-Type"]
	for name, values := range w.header {
		for _, value := range values {
			w.reply.Header.Add(name, value)
		}
	}
}

// begin does what net/http does before the first bytes of a body.
func (w *responseWriter) begin(first []byte) {
	w.WriteHeader(http.StatusOK)
	if !w.typed && len(first) > 0 && w.header.Get("Content-Encoding") == "" {
		w.reply.Header.Add("Content-Type", http.DetectContentType(first))
	}
	w.typed = true
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.begin(p)
	return w.reply.Write(p)
}

func (w *responseWriter) Flush() { _ = w.FlushError() }

func (w *responseWriter) FlushError() error {
	w.begin(nil)
	return w.reply.Flush()
}
