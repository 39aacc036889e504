package front

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/mrb/certs"
)

// This file decides whether a request is looked at at all: by its connection, and by its framing.

// reviewInterval is how often the files of [TLS], and the open connections, are looked at.
const reviewInterval = 2 * time.Second

// admit refuses a request, and ends its connection, unless both are in order.
func (f *Front) admit(ctx *fasthttp.RequestCtx) bool {
	c := connOf(ctx)
	err := checkFraming(ctx.Request.Header.RawHeaders())
	if err == nil && c.either != nil && !c.encrypted() {
		err = f.admitPlain(ctx)
	}
	if err != nil {
		c.linger = true
		ctx.SetConnectionClose()
		writeProblem(ctx, err)
	}
	return err == nil
}

// admitPlain serves this host without TLS. Where certificates are required, that must
// not become a way around them for every local process and proxy: BrokerPort then takes
// only spawned engines, and the inside port, which has its password, nothing forwarded.
func (f *Front) admitPlain(ctx *fasthttp.RequestCtx) *api.Error {
	c := connOf(ctx)
	token, bearer := bytes.CutPrefix(ctx.Request.Header.Peek("Authorization"), []byte("Bearer "))
	switch {
	case !c.onThisHost:
		return api.Refused(api.BadRequest, "this broker takes only TLS from other hosts; write its address with https:// or tls://")
	case c.excused.Load() && !f.Certs.Current().Required(): // so that an application's own token is not looked up each time
		return nil
	case c.inside && !isForwarded(ctx.Request.Header.RawHeaders()), bearer && f.Fleet.ApplicationOf(string(token)) != "":
		return nil
	case !f.Certs.Current().Required():
		c.excused.Store(true)
		return nil
	}
	return api.Refused(api.BadRequest, "this broker takes only TLS with a client certificate; write its address with https:// or tls://, and show one")
}

// checkFraming refuses what fasthttp would accept, though a proxy in front might see the request end elsewhere.
func checkFraming(header []byte) *api.Error {
	lengths := 0
	for line := range bytes.Lines(header) {
		if line[0] == ' ' || line[0] == '\t' || !bytes.HasSuffix(line, []byte("\r\n")) {
			return api.Refused(api.BadRequest, "a header is folded, or does not end in CRLF; write each on one line")
		}
		if _, ok := valueOf(line, "Content-Length:"); ok {
			lengths++
		} else if coding, ok := valueOf(line, "Transfer-Encoding:"); ok {
			if lengths++; !bytes.EqualFold(bytes.TrimSpace(coding), []byte("chunked")) {
				return api.Refused(api.BadRequest, "Transfer-Encoding can only be chunked")
			}
		}
	}
	if lengths > 1 {
		return api.Refused(api.BadRequest, "the request has both Content-Length and Transfer-Encoding; send one")
	}
	return nil
}

func valueOf(line []byte, name string) ([]byte, bool) {
	n := len(name)
	if len(line) < n || line[n-1] != ':' || !bytes.EqualFold(line[:n], []byte(name)) {
		return nil, false
	}
	return line[n:], true
}

// followCertificates loads the files of [TLS] when they change, until ctx ends.
func (f *Front) followCertificates(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		changed, err := f.Certs.Refresh()
		if f.ReviewTLS(); err != nil {
			f.Monitor.Logger().Error().Msgf("The files of [TLS] have changed, but the old ones serve on: %v", err)
		} else if changed {
			f.Monitor.Logger().Info().Msg("Loaded the files of [TLS], which have changed")
		}
	}
}

// ReviewTLS closes the connections, links included, that [TLS] would no longer let in.
func (f *Front) ReviewTLS() {
	set := f.Certs.Current()
	if f.reviewed.Swap(set) != set {
		for _, warning := range set.Warnings {
			f.Monitor.Logger().Warn().Msg(warning)
		}
	}
	if set.Server == nil {
		return
	}
	var open []*conn
	f.each(func(c *conn) { open = append(open, c) })
	for _, c := range open {
		if err := c.review(set); err != nil {
			f.warnOfTLS(c, err)
			c.socket.Close()
		}
	}
}

func (c *conn) review(set *certs.Set) error {
	if s := c.session(); s != nil {
		return s.check(set)
	}
	if set.Required() && c.excused.Load() {
		return errors.New("it is plain, and ClientAuth is required")
	}
	return nil
}

// warnOfTLS logs at most one refusal a second, since anyone can cause them.
func (f *Front) warnOfTLS(c *conn, err error) {
	if now := time.Now().Unix(); f.warned.Swap(now) != now {
		f.Monitor.Logger().Warn().Msgf("[TLS] ended a connection from %s: %.500v", c.peer.text, err)
	}
}
