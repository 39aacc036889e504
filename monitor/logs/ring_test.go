package logs

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
)

func summary(page api.Page[api.Line]) string {
	var s strings.Builder
	for _, line := range page.Items {
		s.WriteString(line.Message)
	}
	return s.String() + ">" + page.Next
}

func TestLines(t *testing.T) {
	t.Parallel()
	l, _ := start(t, &ini.Config{}, nil)
	if page := l.Lines(t.Context(), Query{}); page.Items == nil || summary(page) != ">0" {
		t.Errorf("with no lines: %#v", page)
	}
	l.Logger().Info().Msg("a")
	l.Output("Reports", 1, "stdout", []byte("b"))
	l.Output("web", 2, "stderr", []byte("c"))
	l.Logger().Warn().Str("event", "engine_lost").Str("application", "Reports").Uint64("engine", 3).Msg("d")
	l.Output("Reports", 1, "stdout", []byte("e"))
	l.Output("web", 2, "stdout", []byte("f"))
	for q, want := range map[Query]string{
		{}:                                       "abcdef>6",
		{Limit: 2}:                               "ef>6",
		{After: 5}:                               "abcdef>6",
		{Application: "REPORTS"}:                 "bde>6",
		{Application: "reports", Limit: 2}:       "de>6",
		{Engine: 3}:                              "d>6",
		{Application: "nobody"}:                  ">6",
		{Follow: true, Limit: 2}:                 "ab>2",
		{Follow: true, After: 2, Limit: 3}:       "cde>5",
		{Follow: true, After: 2, Engine: 1}:      "e>6",
		{Follow: true, After: 6}:                 ">6",
		{Follow: true, After: 1 << 60, Limit: 1}: "a>1",
	} {
		if got := summary(l.Lines(t.Context(), q)); got != want {
			t.Errorf("%+v gave %s, want %s", q, got, want)
		}
	}
}

func TestLongPoll(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(t, &ini.Config{}, nil)
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		poll := func(ctx context.Context, after uint64, during func(), want string, took time.Duration) {
			t.Helper()
			began, got := time.Now(), make(chan string)
			go func() { got <- summary(l.Lines(ctx, Query{Engine: 1, Follow: true, After: after, Wait: time.Minute})) }()
			synctest.Wait()
			during()
			if s := <-got; s != want || time.Since(began) != took {
				t.Errorf("got %s after %v, want %s after %v", s, time.Since(began), want, took)
			}
		}
		other := func() { l.Output("web", 2, "stdout", []byte("x")); synctest.Wait() }
		poll(ctx, 0, func() { other(); l.Output("web", 1, "stdout", []byte("a")) }, "a>2", 0)
		poll(ctx, 2, other, ">3", time.Minute)
		poll(ctx, 3, leave, ">3", 0)
		poll(t.Context(), 3, stop, ">3", 0)
	})
}
