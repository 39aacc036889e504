package logs

import (
	"bytes"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/internal/text"
)

// What each engine may print, in bytes. A line costs lineCost more than its text.
const (
	outputBurst     = 2 << 20
	outputPerSecond = 1 << 20
	lineCost        = 128
)

// Output logs a line that an engine printed. line is borrowed.
func (l *Logs) Output(application string, engine uint64, stream string, line []byte) {
	if !l.quota.spend(application, engine, len(line)) {
		l.dropped.Add(uint64(len(line) + 1))
		return
	}
	line = bytes.TrimRight(line, "\r\n")
	if len(line) > maxLine {
		l.dropped.Add(uint64(len(line) - maxLine))
		line = line[:maxLine+1]
	}
	now, message := time.Now(), text.Cut(string(line), maxLine)
	shown := api.Line{Time: now, Level: "info", Application: text.Escape(application), Engine: engine, Stream: stream, Message: text.Escape(message)}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.show(outputLines, shown)
	if l.writes(brokerLines) {
		l.scratch.Reset()
		l.encoder.Info().Str("application", application).Uint64("engine", engine).Str("stream", stream).
			Str("time", now.Format(timeLayout)).Msg(message)
		l.addJSON(outputLines, l.scratch.Bytes())
	}
}

// quota drops a flood before any work is spent on it, and from that engine alone.
type quota struct {
	mu       sync.Mutex
	accounts map[uint64]*account
}

type account struct {
	application string
	spent       int
	loss        loss
}

type flood struct {
	application string
	engine      uint64
	bytes       int
}

func (q *quota) spend(application string, engine uint64, size int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.accounts[engine]
	if a == nil {
		if q.accounts == nil {
			q.accounts = map[uint64]*account{}
		}
		a = &account{application: application}
		q.accounts[engine] = a
	}
	if a.spent >= outputBurst {
		a.loss.add(size + 1)
		return false
	}
	a.spent += min(size, maxLine) + lineCost
	return true
}

// renew is called once a second, and returns the floods that are due a report.
func (q *quota) renew(final bool) (floods []flood) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for engine, a := range q.accounts {
		if bytes := a.loss.due(final); bytes > 0 {
			floods = append(floods, flood{a.application, engine, bytes})
		}
		a.spent = max(a.spent-outputPerSecond, 0)
		if a.spent == 0 && a.loss.bytes == 0 {
			delete(q.accounts, engine)
		}
	}
	return floods
}
