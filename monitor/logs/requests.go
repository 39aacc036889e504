package logs

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

// detail is a set of things that the Log file holds.
type detail uint32

const (
	brokerLines    detail = 1 << iota // events, messages and engines' output
	failedRequests                    // the departure of a request that failed
	allRequests                       // every arrival and departure
	debugging                         // every start on an engine, and Debug messages
)

func detailOf(log ini.Log) detail {
	switch {
	case log.Path == "":
		return 0
	case log.Level == "B":
		return allRequests
	case log.Level == "S":
		return brokerLines | allRequests
	case log.Level == "R":
		return brokerLines | allRequests | debugging
	}
	return brokerLines | failedRequests
}

func (l *Logs) writes(anyOf detail) bool { return detail(l.detail.Load())&anyOf != 0 }

// Tracing reports whether Request may write anything.
func (l *Logs) Tracing() bool { return l.writes(failedRequests | allRequests) }

// Request logs the arrival, start or departure of r, as its Status says. r is borrowed.
func (l *Logs) Request(r *api.Request) {
	level, needs, message := zerolog.InfoLevel, allRequests, "request ended"
	switch r.Status {
	case api.Pending:
		message = "request arrived"
	case api.Executing:
		level, needs, message = zerolog.DebugLevel, debugging, "request started"
	case api.Failed:
		level, needs = zerolog.WarnLevel, allRequests|failedRequests
	}
	if !l.writes(needs) {
		return
	}
	var stamp [len(timeLayout)]byte
	now := time.Now().AppendFormat(stamp[:0], timeLayout)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.scratch.Reset()
	e := l.encoder.WithLevel(level)
	describe(e, r)
	e.Bytes("time", now).Msg(message)
	l.addJSON(requestLines, l.scratch.Bytes())
}

func describe(e *zerolog.Event, r *api.Request) {
	e.Uint64("request", r.ID).Str("application", r.Application).Str("method", r.Method).Str("program", r.Program).
		Str("client", r.Client).Int("priority", r.Priority).Str("status", string(r.Status))
	if r.User != "" {
		e.Str("user", r.User)
	}
	if r.Filter != "" {
		e.Str("filter", r.Filter)
	}
	if r.Context != 0 {
		e.Uint64("context", r.Context)
	}
	if r.Engine != 0 {
		e.Uint64("engine", r.Engine)
	}
	if r.Status != api.Pending {
		e.Float64("wait_ms", r.WaitMS)
	}
	if r.Status != api.Pending && r.Status != api.Executing {
		e.Float64("run_ms", r.RunMS)
	}
	if r.HTTPStatus != 0 {
		e.Int("http_status", r.HTTPStatus)
	}
	if r.Error != nil {
		e.Int("code", int(r.Error.Code)).Str("error", r.Error.Name).Str("detail", r.Error.Detail).Str("outcome", string(r.Error.Outcome))
	}
}
