package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// replyView is the output of 'mrb call --json'.
type replyView struct {
	Status     int         `json:"status"`
	RequestID  uint64      `json:"request_id"`
	Engine     uint64      `json:"engine"`
	Context    string      `json:"context,omitempty"`
	Headers    http.Header `json:"headers"`
	Body       *string     `json:"body,omitempty"`
	BodyBase64 []byte      `json:"body_base64,omitempty"` // if it is not UTF-8
}

func (c *cli) replyPrinter(req *client.Request, include bool) func(*client.Reply, io.Reader) error {
	if c.json {
		return c.printReplyJSON
	}
	return func(reply *client.Reply, body io.Reader) error {
		if include {
			head := statusLine(reply) + "\n"
			for name, value := range reply.Header.All() {
				head += printable(fmt.Sprintf("%s: %s", name, value)) + "\n"
			}
			if _, err := fmt.Fprintln(c.stdout, head); err != nil {
				return err
			}
		} else if req.Context == api.NewContext && reply.Context() != "" {
			c.note("%s: %s", api.HeaderContext, reply.Context())
		}
		if body == nil {
			return nil
		}
		return c.printBody(body, isTerminal(c.stdout))
	}
}

func (c *cli) printReplyJSON(reply *client.Reply, body io.Reader) error {
	view := replyView{Status: reply.Status, RequestID: reply.RequestID(), Engine: reply.Engine(), Context: reply.Context(), Headers: http.Header{}}
	for name, value := range reply.Header.All() {
		view.Headers.Add(string(name), string(value))
	}
	if body != nil {
		content, err := io.ReadAll(body)
		switch {
		case err != nil:
			return err
		case utf8.Valid(content):
			view.Body = new(string(content))
		default:
			view.BodyBase64 = content
		}
	}
	return c.printJSON(view)
}

// printBody copies body to stdout: untouched, but as plain text for a terminal.
func (c *cli) printBody(body io.Reader, endLine bool) error {
	if isTerminal(c.stdout) {
		body = transform.NewReader(body, runes.Map(printableLayoutRune))
	}
	out := lineWriter{Writer: c.stdout}
	_, err := io.Copy(&out, body)
	if endLine && out.midLine {
		fmt.Fprintln(c.stdout)
	}
	return err
}

// lineWriter knows whether its last line has ended.
type lineWriter struct {
	io.Writer
	midLine bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.midLine = p[len(p)-1] != '\n'
	}
	return w.Writer.Write(p)
}

func statusLine(reply *client.Reply) string {
	return strings.TrimSpace(fmt.Sprint(reply.Status, " ", http.StatusText(reply.Status)))
}
