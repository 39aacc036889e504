package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/internal/text"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
	maxLine    = 16 << 10
)

// Logger takes the broker's own messages. The fields application (a string) and
// engine (a number) say what a message is about. One with the field event is a
// whole sentence, so people are shown no fields with it.
func (l *Logs) Logger() *zerolog.Logger { return &l.logger }

// Activity writes a line of the ActivityLog.
func (l *Logs) Activity(message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sinks[toActivity].add(ownLines, activityLine(os.Getpid(), time.Now(), message))
}

func activityLine(pid int, t time.Time, message string) string {
	return fmt.Sprintf("%d %s,%05d %s %s", pid, t.Format(time.TimeOnly), t.UnixMilli()%100_000, t.Format(time.DateOnly),
		text.Escape(text.Cut(message, maxLine)))
}

// messages is the back end of Logger: its sampler, hook and writer.
type messages struct{ *Logs }

// Sample lets the level follow reloads, which a Logger's own level cannot.
func (m messages) Sample(level zerolog.Level) bool {
	return level > zerolog.DebugLevel || m.writes(debugging)
}

func (messages) Run(e *zerolog.Event, _ zerolog.Level, _ string) {
	e.Str("time", time.Now().Format(timeLayout))
}

func (m messages) Write(encoded []byte) (int, error) {
	line, err := decode(encoded)
	if err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writes(brokerLines) {
		m.addJSON(ownLines, encoded)
	}
	if line.Level != "debug" && line.Level != "trace" {
		m.show(ownLines, line)
		m.sinks[toSyslog].add(ownLines, line.Level+" "+line.Message)
	}
	return len(encoded), nil
}

// decode turns a zerolog message into a line for people, with its further fields as key=value.
func decode(encoded []byte) (api.Line, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return api.Line{}, err
	}
	line := api.Line{Time: time.Now(), Level: "info"}
	further := ""
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fmt.Sprint(fields[key])
		switch key {
		case "level":
			line.Level = value
		case "message":
			line.Message = value
		case "application":
			line.Application = text.Escape(value)
		case "engine":
			line.Engine, _ = strconv.ParseUint(value, 10, 64)
		}
		if fields["event"] == nil && key != "time" && key != "level" && key != "message" {
			further += " " + key + "=" + value
		}
	}
	line.Message = text.Escape(text.Cut(line.Message+further, maxLine))
	return line, nil
}

// addJSON queues a zerolog line for the Log file. zerolog leaves some control characters as they are.
func (l *Logs) addJSON(c class, encoded []byte) {
	l.sinks[toLog].add(c, text.Escape(string(bytes.TrimSuffix(encoded, []byte("\n")))))
}

// show gives a line that is already escaped to the ring and the console.
func (l *Logs) show(c class, line api.Line) {
	l.ring.add(c, line)
	if console := l.sinks[toConsole]; console != nil {
		console.add(c, consoleLine(line, l.colour))
	}
}

func consoleLine(line api.Line, colour bool) string {
	label, code := "ERROR", "31"
	switch {
	case line.Stream != "":
		label, code = fmt.Sprintf("OUT   %s[%d] %s:", line.Application, line.Engine, line.Stream), "36"
	case line.Level == "info":
		label, code = "INFO ", "32"
	case line.Level == "warn":
		label, code = "WARN ", "33"
	}
	if colour {
		label = "\x1b[" + code + "m" + label + "\x1b[0m"
	}
	return line.Time.Format("2006-01-02 15:04:05.000 ") + label + " " + line.Message
}

func wantsColour(console io.Writer) bool {
	f, ok := console.(*os.File)
	if !ok || os.Getenv("NO_COLOR") != "" {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
