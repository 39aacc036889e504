package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// callFlags is what 'mrb call' is told besides the fields of its request.
type callFlags struct {
	data, dataFile string
	headers        []string
	priority       string
	output         string
	include        bool
	timeout        duration
}

func (c *cli) callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call APPLICATION [PROGRAM]",
		Short: "Send a request, and print the reply",
		Long: `Send a request, and print the reply's body as it comes. PROGRAM is a path with an
optional query. $MRB_PASSWORD is sent only with --user.`,
		Example: `  mrb call echo --data hello
  mrb call reports 'monthly?year=2026' --priority 9 --output report.pdf
  cat scan.pdf | mrb call pdftotext --data-file - --filter batch
  mrb call shop login --context new --json`,
		Args: takes(1, 2),
	}
	var req client.Request
	var f callFlags
	flags := cmd.Flags()
	flags.StringVarP(&f.data, "data", "d", "", "send `TEXT` as the body")
	flags.StringVar(&f.dataFile, "data-file", "", "send `FILE` as the body; - is standard input")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add the header `'NAME: VALUE'`; may be repeated")
	flags.StringVarP(&req.Method, "method", "X", "", "the HTTP `METHOD` (default POST with a body, else GET)")
	flags.StringVar(&f.priority, "priority", "", "`N` from 0 to 9; 9 starts first (default 5)")
	flags.StringVar(&req.Filter, "filter", "", "use the share of the filter `NAME`")
	flags.StringVar(&req.Context, "context", "", "run in the context with this `ID`; 'new' opens one")
	flags.BoolVar(&req.EndContext, "end-context", false, "close the context after this request")
	flags.StringVarP(&f.output, "output", "o", "", "write the reply's body to `FILE`")
	flags.BoolVarP(&f.include, "include", "i", false, "print the reply's status and headers first")
	flags.Var(&f.timeout, "timeout", "cancel the request after this long (default none)")
	c.jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("data", "data-file")

	return c.action(cmd, func(ctx context.Context, args []string) error {
		if err := f.fill(&req, args); err != nil {
			return err
		}
		if f.timeout.value > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.timeout.value)
			defer cancel()
		}
		if flags.Changed("data") {
			req.Body = []byte(f.data)
		} else if flags.Changed("data-file") {
			body, err := c.openBody(ctx, f.dataFile)
			if err != nil {
				return err
			}
			defer body.Close()
			req.BodyReader = body
		}
		err := c.call(ctx, &req, f.output, c.replyPrinter(&req, f.include))
		if err != nil && ctx.Err() != nil && !errors.Is(err, client.ErrNoAnswer) {
			return api.Interrupted(api.RequestTimeout, "no whole reply within --timeout %s, so the request was cancelled", f.timeout.value)
		}
		return err
	})
}

func (f *callFlags) fill(req *client.Request, args []string) error {
	// No application's name holds a slash, so "reports/monthly" can be written as in a URL.
	req.Application, req.Program, _ = strings.Cut(strings.Join(args, "/"), "/")
	for i, line := range f.headers {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return usageError("--header number %d is not one line of 'Name: value'", i+1)
		}
		req.Header.Add(name, strings.TrimSpace(value))
	}
	if req.EndContext && req.Context == "" {
		return usageError("--end-context needs --context")
	}
	if f.priority == "" {
		return nil
	}
	priority, err := parsePriority(f.priority)
	req.Priority = &priority
	return err
}

// openBody returns a reader that fails when ctx ends, even while its source is silent.
func (c *cli) openBody(ctx context.Context, path string) (io.ReadCloser, error) {
	source := io.NopCloser(c.stdin)
	if path != "-" {
		var err error
		if source, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("--data-file: %w", err)
		}
	}
	body, feed := io.Pipe()
	context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })
	// A read of standard input cannot be interrupted, so only the process's end waits for this.
	go func() {
		defer source.Close()
		_, err := io.Copy(feed, source)
		feed.CloseWithError(err)
	}()
	return body, nil
}

// call sends req and prints its reply. A body that goes to the file output reaches show as nil.
func (c *cli) call(ctx context.Context, req *client.Request, output string, show func(*client.Reply, io.Reader) error) error {
	link, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer link.Close()
	var file *os.File
	if output != "" && output != "-" {
		// A wrong path must show before the request runs, and the old content stay until there is a reply.
		if file, err = os.OpenFile(output, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
			return fmt.Errorf("the reply's file: %w", err)
		}
		defer file.Close()
	}
	reply, body, err := link.Open(ctx, req)
	if err != nil {
		return err
	}
	defer body.Close()
	if file == nil {
		err = show(reply, body)
	} else if err = overwrite(file, body); err == nil {
		err = show(reply, nil)
	}
	if err != nil {
		return err
	}
	return checkStatus(reply)
}

func overwrite(file *os.File, body io.Reader) error {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	if _, err := io.Copy(file, body); err != nil {
		return fmt.Errorf("%s is incomplete: %w", file.Name(), err)
	}
	return file.Close()
}

func checkStatus(reply *client.Reply) error {
	if reply.Status/100 != 2 {
		return fmt.Errorf("engine %d answered request %d with %s", reply.Engine(), reply.RequestID(), statusLine(reply))
	}
	return nil
}
