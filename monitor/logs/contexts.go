package logs

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/internal/text"
)

const (
	contextsHeader = "closed,opened,context,application,engine,user,client,requests,run_ms,reason\n"
	maxCell        = 256
)

// ContextClosed writes a row of the ContextsUsageLog, if there is one.
func (l *Logs) ContextClosed(c api.Context, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.sinks[toContexts]; s != nil {
		s.add(contextLines, contextRow(time.Now(), c, reason))
	}
}

func contextRow(closed time.Time, c api.Context, reason string) string {
	return fmt.Sprintf("%s,%s,%d,%s,%d,%s,%s,%d,%.3f,%s", closed.Format(timeLayout), c.Opened.Format(timeLayout),
		c.Number, cell(c.Application), c.Engine, cell(c.User), cell(c.Client), c.Served, c.RunMS, cell(reason))
}

// formula finds what a spreadsheet would run, also one that splits at semicolons or tabs.
var formula = regexp.MustCompile(`(^|[;\t])([ "]*[=+\-@])`)

func cell(s string) string {
	s = text.Escape(text.Cut(s, maxCell))
	if strings.ContainsAny(s, "=+-@") {
		s = formula.ReplaceAllString(s, "$1'$2")
	}
	if strings.ContainsAny(s, `,"`) {
		s = `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
	}
	return s
}

// dailyFile puts each row in the file of the date that the row begins with.
type dailyFile struct {
	pattern string
	file
}

func openContextsLog(cfg *ini.Config) (io.WriteCloser, error) {
	d := &dailyFile{pattern: cfg.ContextsUsageLog, file: file{header: contextsHeader}}
	d.turnTo(time.Now().Format(time.DateOnly))
	return d, d.check()
}

func (d *dailyFile) turnTo(date string) {
	d.path = strings.ReplaceAll(d.pattern, "YYYY_MM_DD", strings.ReplaceAll(date, "-", "_"))
}

func (d *dailyFile) Write(rows []byte) (written int, err error) {
	for written < len(rows) && err == nil {
		rest := rows[written:]
		date, size := rest[:len(time.DateOnly)], 0
		for row := range bytes.Lines(rest) {
			if !bytes.HasPrefix(row, date) {
				break
			}
			size += len(row)
		}
		d.turnTo(string(date))
		size, err = d.file.Write(rest[:size])
		written += size
	}
	return written, err
}
