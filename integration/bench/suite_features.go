package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// The engines' host takes only its listed clients, so every reply shows that the map was used.
const featuresConfig = `EnableFilters = Y
Filters = even:50% | odd:50%
[APPLICATION_CLIENTS_MAP]
reserved: 127.0.0.1, 192.0.2.0/24
other: 198.51.100.7, 2001:db8::/32
`

func featuresSuite(ctx context.Context, b *bench) {
	b.section("With filters, a clients map and contexts", "Each caller names one of two filters, keeps a context of its own, and is a listed client of the "+
		"engines' host. The link's callers use the Go client. wrk cannot keep a context for each connection, so HTTP callers are "+
		"written in Go, and send HAProxy the same headers.")
	defer b.rateTable()()
	haproxy := &side{name: "HAProxy, Go callers", knobs: []knob{threads(haproxyThreads), threads(serverProcs), threads(callerProcs)}, run: haproxyWithHeaders}
	b.compareLoads(ctx, match{withFeatures("Link to native engines", nil, linkInContext), natsRequestReply(), linkTarget})
	b.compareLoads(ctx, match{withFeatures("HTTP to native engines", haproxy, httpInContext), haproxy, nativeTarget})
}

func withFeatures(name string, like *side, callers func(*broker, work) (caller, error)) *side {
	return &side{name: name, like: like, run: func(s *scope, w work, set settings) (result, error) {
		b, err := startBroker(s, engines, featuresConfig+entry(nativeEngine(s)+" --host reserved", engines, engines))
		if err != nil {
			return result{}, err
		}
		prepare, err := callers(b, w)
		if err != nil {
			return result{}, err
		}
		r, err := closedLoop(s, w, set, prepare)
		if err != nil {
			return result{}, err
		}
		return r, checkFeatures(b, w, r)
	}}
}

func filterOf(n int) string { return [...]string{"even", "odd"}[n%2] }

func linkInContext(b *broker, w work) (caller, error) {
	link, err := b.dial()
	return func(n int) (func() error, error) {
		req := &client.Request{Application: application, Body: w.body(), Filter: filterOf(n), Context: api.NewContext}
		first, err := link.Call(b.scope.ctx, req)
		if err != nil {
			return nil, err
		}
		req.Context = first.Context()
		return func() error {
			reply, err := link.Call(context.Background(), req) // ends when the link is closed
			if err != nil {
				return err
			}
			return w.checkEcho(reply.Status, len(reply.Body))
		}, nil
	}, err
}

func featureLines(n int, context string) string {
	return fmt.Sprintf("%s: %s\r\n%s: %s\r\n", api.HeaderFilter, filterOf(n), api.HeaderContext, context)
}

func httpInContext(b *broker, w work) (caller, error) {
	return httpCallers(b.scope, w, b.address, appPath, func(n int, first *fasthttp.ResponseHeader) (string, error) {
		if first == nil {
			return featureLines(n, api.NewContext), nil
		}
		return featureLines(n, string(first.Peek(api.HeaderContext))), nil
	}), nil
}

func haproxyWithHeaders(s *scope, w work, set settings) (result, error) {
	address, err := haproxyToEchoes(s, set)
	if err != nil {
		return result{}, err
	}
	return closedLoop(s, w, set, httpCallers(s, w, address, appPath, func(n int, _ *fasthttp.ResponseHeader) (string, error) {
		return featureLines(n, fmt.Sprintf("%026d", n)), nil
	}))
}

// checkFeatures asks the broker whether the requests really ran in contexts and under filters.
func checkFeatures(b *broker, w work, r result) error {
	contexts, err := b.admin.Contexts(b.scope.ctx, client.Query{})
	if err != nil {
		return err
	}
	served := 0
	for _, c := range contexts.Items {
		served += int(c.Served)
	}
	if len(contexts.Items) != w.callers || served < r.Completed {
		return fmt.Errorf("%d contexts served %d requests, but %d callers sent %d", len(contexts.Items), served, w.callers, r.Completed)
	}
	last, err := b.admin.Log(b.scope.ctx, client.Query{Limit: 1})
	if err == nil && (len(last.Items) == 0 || last.Items[0].Filter == "") {
		err = errors.New("the history shows no filter")
	}
	return err
}
