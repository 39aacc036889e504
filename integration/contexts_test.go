package integration

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func (b *broker) openContext(target string) (id string, r reply) {
	b.t.Helper()
	r = b.get(target, api.HeaderContext, api.NewContext).ok(b.t)
	return r.header.Get(api.HeaderContext), r
}

func TestContextRunsOnOneEngineInArrivalOrder(t *testing.T) {
	t.Parallel()
	b, s, ended := start(t, "LoadBalancing = T"), newTurnstile(t), make(chan string, 1)
	for range 2 {
		b.joinEngine(engine.Options{Threads: 2, OnContextEnd: func(id string) { ended <- id }}, s.serve)
	}
	id, opened := b.openContext("app/free")
	var answers []<-chan reply
	for i, header := range [][]string{nil, {api.HeaderPriority, "0"}, {api.HeaderPriority, "9", api.HeaderContextEnd, "Y"}, nil} {
		answers = append(answers, b.submit(fmt.Sprint("app/", i), append(header, api.HeaderContext, id)...))
	}
	equal(t, "waiting_for", b.queued("app", 3, 1)[0].WaitingFor, api.WaitContext)
	b.get("app/free").ok(t)
	c := list[api.Context](b, "contexts", "app")[0]
	equal(t, "the context", fmt.Sprint(c.Engine, c.Pending, c.Served), fmt.Sprint(opened.engine(), 3, 1))
	lacks(t, b.api("GET", "/api/contexts", "").body+b.api("GET", "/api/queue", "").body+b.api("GET", "/api/log", "").body, id)

	for i := range 3 {
		v := s.next(fmt.Sprint("/", i))
		equal(t, "the engine sees the id", v.Header.Get(api.HeaderContext), id)
		v.release()
		equal(t, "engine", receive(t, "a reply", answers[i]).ok(t).engine(), opened.engine())
	}
	receive(t, "the request after the end", answers[3]).fails(t, api.ContextNotFound, api.NeverStarted)
	equal(t, "the engine is told", receive(t, "the context's end", ended), id)
}

func TestContextWaitsForItsEngineAndIsLostWithIt(t *testing.T) {
	t.Parallel()
	b := start(t, "LoadBalancing = N\n[APPLICATIONS_LIST]\napp = testengine,,,,2\nother = testengine,,,,1")
	id, opened := b.openContext("app")
	b.get("other", api.HeaderContext, id).fails(t, api.ContextNotFound, api.NeverStarted)
	b.submit("app?gate=die&exit=1")
	waiting := b.submit("app", api.HeaderContext, id)
	equal(t, "others pass it", b.get("app").ok(t).engine() != opened.engine(), true)
	b.write("die", "")
	equal(t, "status", receive(t, "the error", waiting).fails(t, api.ContextNotFound, api.NeverStarted).Status, 410)
	b.get("app", api.HeaderContext, id).fails(t, api.ContextNotFound, api.NeverStarted)
}

func TestContextLimits(t *testing.T) {
	t.Parallel()
	b, _ := heldBroker(t, "MaxContexts = 1", 1)
	id, _ := b.openContext("app/free")
	b.get("app/free", api.HeaderContext, "new").fails(t, api.ContextLimit, api.NeverStarted)
	b.mrb("clear", "--context", "1")
	b.get("app/free", api.HeaderContext, id).fails(t, api.ContextNotFound, api.NeverStarted)

	id, _ = b.openContext("app/free")
	b.configure("ContextTimeout = 50ms")
	b.mrb("reload")
	eventually(t, "the context has timed out", func() bool { return b.application("app").Contexts == 0 })
	b.get("app/free", api.HeaderContext, id).fails(t, api.ContextNotFound, api.NeverStarted)
}

func TestContextsUsageIsRecorded(t *testing.T) {
	t.Parallel()
	for config, pattern := range map[string]string{
		"":                  "",
		"ContextsUsage = Y": "ContextsUsage_????_??_??.Log",
		"ContextsUsage = Y\nContextsUsageLog = usage.csv": "usage.csv",
	} {
		b, _ := heldBroker(t, config, 1)
		id, _ := b.openContext("app/free")
		b.get("app/free", api.HeaderContext, id, api.HeaderContextEnd, "y").ok(t)
		b.mrb("shutdown")
		b.wait()
		files, _ := filepath.Glob(b.path("*[uU]sage*"))
		if pattern == "" {
			equal(t, "files without ContextsUsage", len(files), 0)
			continue
		}
		named, _ := filepath.Match(b.path(pattern), files[0])
		equal(t, files[0], named, true)
		text, err := os.ReadFile(files[0])
		check(t, err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		check(t, err)
		equal(t, "the row", fmt.Sprint(rows[1][2:8], rows[1][9]), "[1 app 1  127.0.0.1 2]ended by its requester")
		lacks(t, string(text), id)
	}
}

func TestStickyCookie(t *testing.T) {
	t.Parallel()
	b := start(t, "LoadBalancing = T\n[APPLICATIONS_LIST]\napp = testengine -threads 2,,,,2\n[APPLICATION app]\nSticky = cookie")
	first := b.get("app").ok(t)
	contains(t, first.header.Get("Set-Cookie"), "HttpOnly")
	cookie, _, _ := strings.Cut(first.header.Get("Set-Cookie"), ";")
	b.submit("app?gate=die&exit=1", "Cookie", cookie)
	beside := b.get("app", "Cookie", "theirs=1; "+cookie).ok(t)
	equal(t, "the busier engine, without taking turns", beside.engine(), first.engine())
	equal(t, "a new cookie", beside.header.Get("Set-Cookie"), "")

	b.submit("app?gate=never", "Cookie", cookie)
	waiting := b.submit("app", "Cookie", cookie)
	equal(t, "others pass it", b.get("app").ok(t).engine() != first.engine(), true)
	b.queued("app", 1, 2)
	b.write("die", "")
	moved := receive(t, "the reply", waiting).ok(t)
	equal(t, "it has moved", moved.engine() != first.engine() && moved.header.Get("Set-Cookie") != "", true)
}
