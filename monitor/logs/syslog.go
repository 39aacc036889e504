//go:build !windows

package logs

import (
	"fmt"
	"io"
	"log/syslog"
	"strings"

	"github.com/mrb-broker/mrb/ini"
)

var facilities = map[string]syslog.Priority{
	"daemon": syslog.LOG_DAEMON, "user": syslog.LOG_USER,
	"local0": syslog.LOG_LOCAL0, "local1": syslog.LOG_LOCAL1, "local2": syslog.LOG_LOCAL2, "local3": syslog.LOG_LOCAL3,
	"local4": syslog.LOG_LOCAL4, "local5": syslog.LOG_LOCAL5, "local6": syslog.LOG_LOCAL6, "local7": syslog.LOG_LOCAL7,
}

// daemon sends lines of the form "level message" to syslog. It connects when it
// has something to say, so the daemon may start later than the broker.
type daemon struct {
	network, address string
	facility         syslog.Priority
	writer           *syslog.Writer
}

func openSyslog(cfg *ini.Config) (io.WriteCloser, error) {
	facility, ok := facilities[cfg.Syslog]
	if !ok {
		return nil, fmt.Errorf("%q is not a facility; use daemon, user or local0 to local7", cfg.Syslog)
	}
	d := &daemon{address: cfg.SyslogAddress, facility: facility}
	if d.address != "" {
		d.network = "udp"
	}
	return d, nil
}

func (d *daemon) Write(lines []byte) (written int, err error) {
	if d.writer == nil {
		if d.writer, err = syslog.Dial(d.network, d.address, d.facility, "mrb"); err != nil {
			return 0, err
		}
	}
	for line := range strings.Lines(string(lines)) {
		switch level, message, _ := strings.Cut(line, " "); level {
		case "info":
			err = d.writer.Info(message)
		case "warn":
			err = d.writer.Warning(message)
		default:
			err = d.writer.Err(message)
		}
		if err != nil {
			break
		}
		written += len(line)
	}
	return written, err
}

func (d *daemon) Close() error {
	if d.writer == nil {
		return nil
	}
	return d.writer.Close()
}
