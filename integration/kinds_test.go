package integration

import (
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

func TestEveryKindOfEngineRuns(t *testing.T) {
	t.Parallel()
	need.Program(t, "python3")
	b := start(t, `
		[APPLICATIONS_LIST]
		native  = mrb engine --echo,,,,1
		files   = python3 -m http.server {port} --bind 127.0.0.1,,,,1
		upper   = tr a-z A-Z,,,,1
		sleeper = sleep 1000,,,,1
		[APPLICATION upper]
		Kind = command
		[APPLICATION sleeper]
		Kind = process`)
	b.write("page.txt", "from a file")

	equal(t, "native", b.post("native", "hello").ok(t).body, "hello")
	equal(t, "http", b.get("files/page.txt").ok(t).body, "from a file")
	equal(t, "command", b.post("UPPER/any", "hello").ok(t).body, "HELLO")
	equal(t, "process", b.ready("sleeper", 1)[0].Kind, "process")
	contains(t, b.get("sleeper").fails(t, api.AppNotFound, api.NeverStarted).Detail, "Kind = process")
}
