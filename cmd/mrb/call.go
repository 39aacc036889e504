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
	body     bodyFlags
	headers  []string
	priority string
	replyFlags
	timeout, delay duration
	async          bool
	key            string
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
  mrb call shop login --context new --json
  location=$(mrb call reports yearly --async --delay 8h)`,
		Args: takes(1, 2),
	}
	var req client.Request
	var f callFlags
	f.body.add(cmd)
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add the header `'NAME: VALUE'`; may be repeated")
	flags.StringVarP(&req.Method, "method", "X", "", "the HTTP `METHOD` (default POST with a body, else GET)")
	flags.StringVar(&f.priority, "priority", "", "`N` from 0 to 9; 9 starts first (default 5)")
	flags.StringVar(&req.Filter, "filter", "", "use the share of the filter `NAME`")
	flags.StringVar(&req.Context, "context", "", "run in the context with this `ID`; 'new' opens one")
	flags.BoolVar(&req.EndContext, "end-context", false, "close the context after this request")
	flags.Var(&f.timeout, "timeout", "cancel the request after this long (default none)")
	flags.BoolVar(&f.async, "async", false, "store the request, and print the location of its result for 'mrb result'")
	flags.Var(&f.delay, "delay", "with --async, start no sooner than this")
	flags.StringVar(&f.key, "idempotency-key", "", "with --async, an idempotency `KEY`: sending again gives the first location")
	c.jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("async", "output")
	cmd.MarkFlagsMutuallyExclusive("async", "include")

	return c.action(cmd, func(ctx context.Context, args []string) error {
		if err := f.fill(&req, args); err != nil {
			return err
		}
		if f.timeout.value > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.timeout.value)
			defer cancel()
		}
		var err error
		if req.Body, req.BodyReader, err = f.body.open(ctx, c); err != nil {
			return err
		}
		consequence := "was cancelled"
		if f.async {
			consequence = "may or may not be stored"
			err = c.submit(ctx, &req, client.SubmitOptions{Delay: f.delay.value, IdempotencyKey: f.key}, c.printAccepted)
		} else {
			err = c.call(ctx, &req, f.output, c.replyPrinter(req.Context == api.NewContext, f.include))
		}
		if err != nil && ctx.Err() != nil && !errors.Is(err, client.ErrNoAnswer) {
			return api.Interrupted(api.RequestTimeout, "no whole reply within --timeout %s, so the request %s", f.timeout.value, consequence)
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
	if !f.async && (f.delay.given || f.key != "") {
		return usageError("--delay and --idempotency-key need --async")
	}
	if f.priority == "" {
		return nil
	}
	priority, err := parsePriority(f.priority)
	req.Priority = &priority
	return err
}

// submit stores req as an asynchronous request.
func (c *cli) submit(ctx context.Context, req *client.Request, opts client.SubmitOptions, show func(api.Accepted) error) error {
	link, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer link.Close()
	accepted, err := link.Submit(ctx, req, opts)
	if err != nil {
		return err
	}
	return show(accepted)
}

func (c *cli) printAccepted(a api.Accepted) error {
	if a.Duplicate {
		c.note("The key is that of request %d, so nothing was added.", a.ID)
	}
	return c.result(a, "%s", a.Location)
}

// call sends req and prints its reply.
func (c *cli) call(ctx context.Context, req *client.Request, output string, show showReply) error {
	return c.fetch(ctx, output, show, func(link *client.Client) (*client.Reply, io.ReadCloser, error) { return link.Open(ctx, req) })
}

// fetch prints the reply that open gives.
func (c *cli) fetch(ctx context.Context, output string, show showReply, open func(*client.Client) (*client.Reply, io.ReadCloser, error)) error {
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
	reply, body, err := open(link)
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

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func overwrite(file *os.File, body io.Reader) error {
	if isRegular(file) {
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
