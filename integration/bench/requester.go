package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"
)

// requester repeats one POST on one connection. It stands in for wrk where each
// caller needs headers of its own.
type requester struct {
	work    work
	conn    net.Conn
	in      *bufio.Reader
	request []byte
	reply   fasthttp.Response
}

// headerLines gives the nth caller's extra header lines, each with its CRLF. first is
// the reply to its first request, or nil for that request.
type headerLines func(n int, first *fasthttp.ResponseHeader) (string, error)

// httpCallers POST to an echo at path. lines may be nil.
func httpCallers(s *scope, w work, address, path string, lines headerLines) caller {
	return func(n int) (func() error, error) {
		conn, err := s.dial(address)
		if err != nil {
			return nil, err
		}
		r := &requester{work: w, conn: conn, in: bufio.NewReader(conn)}
		compose := func(first *fasthttp.ResponseHeader) (err error) {
			var extra string
			if lines != nil {
				extra, err = lines(n, first)
			}
			r.request = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n%s\r\n%s",
				path, address, w.size, extra, w.body())
			return err
		}
		if err := compose(nil); err != nil {
			return nil, err
		}
		if err := r.once(); err != nil {
			return nil, err
		}
		return r.once, compose(&r.reply.Header)
	}
}

func (r *requester) once() error {
	if _, err := r.conn.Write(r.request); err != nil {
		return err
	}
	if err := r.reply.Read(r.in); err != nil {
		return err
	}
	if err := r.work.checkEcho(r.reply.StatusCode(), len(r.reply.Body())); err != nil {
		return fmt.Errorf("%w: %.200s", err, r.reply.Body())
	}
	return nil
}

// fetch sends one request on a connection of its own. A reply that is not 2xx is an error.
func fetch(s *scope, method, url string, body []byte) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.Close = true
	reply, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: s.tls}}).Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.200s", method, req.URL.Path, reply.Status, answer)
	}
	return answer, reply.Header, err
}
