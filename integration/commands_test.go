package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

func printedJSON[T any](t *testing.T, stdout string) (v T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(stdout), &v))
	return v
}

func TestCallCommand(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\necho = mrb engine --echo,,,,1")
	b.joinEngine(engine.Options{}, showRequest)
	equal(t, "stdout", b.mrb("call", "echo", "--data", "hello"), "hello")
	contains(t, b.mrb("call", "app", "p?q=1", "-X", "PUT", "-H", "A: b", "--priority", "9", "--include"), "200", "Mrb-Engine: ", "PUT /p?q=1", "A: b", "Mrb-Priority: 9")

	large, cmd := noise(3<<20), b.command("call", "echo", "--data-file", "-", "--output", "copy")
	cmd.Stdin = strings.NewReader(large)
	check(t, cmd.Run())
	equal(t, "the copy", b.read("copy") == large, true)

	out := printedJSON[map[string]any](t, b.mrb("call", "echo", "--data", "\xff", "--context", "new", "--json"))
	equal(t, "JSON", fmt.Sprint(out["status"], out["body_base64"]), "200/w==")
	b.mrb("call", "echo", "--context", out["context"].(string), "--end-context")
	equal(t, "open contexts", b.application("echo").Contexts, 0)

	bench := printedJSON[map[string]any](t, b.mrb("bench", "call", "--target", "echo", "--concurrency", "2", "--duration", "300ms", "--json"))
	equal(t, fmt.Sprint(bench), bench["errors"] == 0.0 && bench["rate"].(float64) > 0 && bench["p99_ms"].(float64) >= bench["p50_ms"].(float64), true)
}

func TestQueryTablesAndJSON(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "PasswordSupervisor = s3cret\nPasswordQuery = qu3ry\nBrokerTimeout = 0", 1)
	b.openContext("app/free")
	b.later("app/running")
	s.next("/running")
	waiting := b.submit("app/waiting")
	id := fmt.Sprint(b.queued("app", 1, 1)[0].ID)

	b.password = "qu3ry"
	for what, parts := range map[string][]string{
		"engines": {"PID", "ready", "1/1"}, "applications": {"PENDING", "native"}, "contexts": {"NUMBER", "127.0.0.1"},
		"queue": {"WAITING_FOR", "thread", "/waiting", "executing"}, "log": {"RESULT", "completed", "200", "/free"},
	} {
		table := b.mrb("query", what, "--application", "app")
		contains(t, table, parts...)
		page := printedJSON[api.Page[map[string]any]](t, b.mrb("query", what, "--json"))
		equal(t, "rows of "+what, strings.Count(table, "\n")-1, len(page.Items))
	}
	equal(t, "load", printedJSON[api.Load](t, b.mrb("query", "load", "--json")).Total, 3)
	contains(t, b.mrb("query", "request", id), "pending", "GET /waiting")
	_, _, code := b.try("clear", id)
	equal(t, "clear with PasswordQuery", code, 4)

	b.password = "s3cret"
	equal(t, "priority", printedJSON[api.Request](t, b.mrb("prioritize", id, "8", "--json")).Priority, 8)
	b.mrb("clear", id)
	receive(t, "the error", waiting).fails(t, api.RequestCleared, api.NeverStarted)
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	b := start(t, "QueueMaxSize = 0\nPasswordSupervisor = s3cret\n[APPLICATIONS_LIST]\napp = testengine -threads 9,,,,1\npaused = testengine,,,,1")
	b.mrb("pause", "paused")
	b.write("wrong.ini", "[MRB_ENV]\nRelaod = Y\n")
	exits := func(want int, says string, args ...string) {
		t.Helper()
		_, stderr, code := b.try(args...)
		equal(t, fmt.Sprint(args, stderr), code, want)
		contains(t, stderr, says)
	}
	exits(1, "404", "call", "app", "?status=404")
	exits(2, "--help", "query", "everything")
	exits(4, "password", "query", "engines", "--user", "query")
	exits(5, "Reload", "check", "--config", "wrong.ini")
	exits(6, "APP_NOT_FOUND", "call", "none")
	exits(6, "NOT_FOUND", "clear", "999")
	exits(7, "QUEUE_LIMIT", "call", "paused")
	exits(8, "--timeout", "call", "app", "?gate=never", "--timeout", "500ms")
	exits(8, "ENGINE_LOST", "call", "app", "?exit=1")
	stdout, _, _ := b.try("call", "none", "--json")
	equal(t, "the error as JSON", printedJSON[api.Error](t, stdout).Code, api.AppNotFound)
	b.mrb("shutdown")
	exits(3, "mrb serve", "query", "engines")
	exits(3, "mrb serve", "call", "app")
}
