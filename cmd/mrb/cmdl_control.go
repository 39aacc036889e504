package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const wholeList = 10000

func (c *cli) cmdlControl(ctx context.Context, admin *client.Admin, flags cmdlFlags, operation string) error {
	switch {
	case operation == flagQuery:
		return c.cmdlQuery(ctx, admin, flags)
	case operation == flagTerminate:
		return c.cmdlTerminate(ctx, admin, flags)
	case operation == flagExe:
		application, arguments, _ := strings.Cut(flags[flagExe], "/")
		return c.start(ctx, admin, application, strings.Fields(arguments))
	case flags.has(flagClear) && flags.has(flagPriority):
		return usageError("give -CLEAR or -PRIORITY, not both")
	case flags.has(flagClear):
		return c.clear(ctx, admin, flags[flagReqID])
	case flags.has(flagPriority):
		return c.prioritize(ctx, admin, flags[flagReqID], flags[flagPriority])
	}
	return c.showRequest(ctx, admin, flags[flagReqID])
}

func (c *cli) cmdlQuery(ctx context.Context, admin *client.Admin, flags cmdlFlags) error {
	asked, err := parseCmdlQuery(flags[flagQuery])
	if err != nil {
		return err
	}
	q := client.Query{Application: cmp.Or(asked.subject, flags[flagAppName]), From: asked.from, To: asked.to, Limit: wholeList}
	if asked.subject != "" && (asked.list == queryApplications || asked.list == queryContexts) {
		e, err := findEngine(ctx, admin, asked.subject)
		if err != nil {
			return err
		}
		if q.Application = e.Application; asked.list == queryContexts {
			q.Engine = e.ID
		}
	}
	switch asked.list {
	case queryEngines:
		return c.showEngines(ctx, admin, q)
	case queryApplications:
		return c.showApplications(ctx, admin, q)
	case queryContexts:
		return c.showContexts(ctx, admin, q)
	case queryQueue:
		return c.showQueue(ctx, admin, q)
	case queryLog:
		return c.showLog(ctx, admin, q)
	case queryLoad:
		return c.showLoad(ctx, admin, q)
	}
	r, err := admin.Request(ctx, asked.from)
	if err != nil {
		return err
	}
	if r.Ahead == nil {
		return fmt.Errorf("request %d is not pending: it is %s", r.ID, r.Status)
	}
	return c.printLine("%d", *r.Ahead)
}

func (c *cli) cmdlTerminate(ctx context.Context, admin *client.Admin, flags cmdlFlags) error {
	timeout := duration{given: !flags.has(flagWait)} // at once, unless told to wait
	if flags.has(flagTimeout) {
		if err := timeout.Set(flags[flagTimeout]); err != nil {
			return usageError("-TIMEOUT: %v", err)
		}
	}
	switch strings.ToUpper(flags[flagTerminate]) {
	case "ALL":
		return c.shutdown(ctx, admin, timeout.optional())
	case "RTS":
		return c.stopAll(ctx, admin, timeout.optional())
	}
	e, err := findEngine(ctx, admin, flags[flagTerminate])
	if err != nil {
		return err
	}
	return c.stop(ctx, admin, subject{engine: e.ID}, timeout.optional())
}

func (c *cli) stopAll(ctx context.Context, admin *client.Admin, timeout *time.Duration) error {
	page, err := admin.Applications(ctx, client.Query{Limit: wholeList})
	for _, a := range page.Items {
		if a.Engines > 0 || a.NextStart != nil {
			err = errors.Join(err, c.stop(ctx, admin, subject{application: a.Name}, timeout))
		}
	}
	return err
}

// findEngine takes an id or host/port. An engine on the link has no port, so its id stands in.
func findEngine(ctx context.Context, admin *client.Admin, text string) (api.Engine, error) {
	page, err := admin.Engines(ctx, client.Query{Limit: wholeList})
	if err != nil {
		return api.Engine{}, err
	}
	for _, e := range page.Items {
		if namesEngine(text, e) {
			return e, nil
		}
	}
	return api.Engine{}, exitError{exitNotFound, fmt.Errorf("there is no engine %q; -QUERY=RT shows their ids", text)}
}

func namesEngine(text string, e api.Engine) bool {
	host, port := splitAddress(text)
	id := strconv.FormatUint(e.ID, 10)
	if host == "" {
		return port == id
	}
	ownHost, ownPort, err := net.SplitHostPort(e.Address)
	if err != nil {
		ownPort = id
	}
	return port == ownPort && (strings.EqualFold(host, e.Host) || strings.EqualFold(host, ownHost))
}
