package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// replyView is the output of 'mrb call --json'.
type replyView struct {
	Status    int         `json:"status"`
	RequestID uint64      `json:"request_id"`
	Engine    uint64      `json:"engine"`
	Context   string      `json:"context,omitempty"`
	Headers   http.Header `json:"headers"`
	api.Content
}

// replyFlags is where a reply goes.
type replyFlags struct {
	output  string
	include bool
}

func (f *replyFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write the reply's body to `FILE`")
	cmd.Flags().BoolVarP(&f.include, "include", "i", false, "print the reply's status and headers first")
}

// showReply prints a reply. A body that has gone to a file is nil.
type showReply func(reply *client.Reply, body io.Reader) error

func (c *cli) replyPrinter(newContext, include bool) showReply {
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
		} else if newContext && reply.Context() != "" {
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
		if err != nil {
			return err
		}
		view.Content = api.ContentOf(content)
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
