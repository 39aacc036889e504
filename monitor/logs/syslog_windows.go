package logs

import (
	"errors"
	"io"

	"github.com/mrb-broker/mrb/ini"
)

func openSyslog(*ini.Config) (io.WriteCloser, error) {
	return nil, errors.New("syslog is not available on Windows; remove the key and use Log or ActivityLog")
}
