//go:build linux

package process

import (
	"syscall"
	"testing"
	"time"
)

func awaitUsage(t *testing.T, s *Spawner, e engine, what string, holds func(Usage) bool) {
	t.Helper()
	eventually(t, what, func() bool { s.Sample(); return holds(e.Usage()) })
}

func TestUsageCoversDetachedDescendants(t *testing.T) {
	t.Parallel()
	const held = 16 << 20
	s := openSpawner(t)
	idle := start(t, s, shell(sleeper))
	e := start(t, s, shell(`(setsid sh -c 'x=$(head -c 17000000 /dev/zero | tr "\0" x); echo $$; while kill -0 $0; do :; done' $$ &); exec sleep 300`))
	spinner := e.pids(t, 1)[0]
	s.Sample()
	awaitUsage(t, s, e, "the daemon counts", func(u Usage) bool { return u.CPUPercent > 0 && u.Memory > held })
	if u := idle.Usage(); u.Memory == 0 || u.Memory > held {
		t.Errorf("the idle process has %+v", u)
	}

	_ = spinner.signal(syscall.SIGSTOP)
	awaitUsage(t, s, e, "earlier work no longer counts", func(u Usage) bool { return u.CPUPercent == 0 })
	if e.Usage().Stopped {
		t.Error("a frozen descendant made the process Stopped")
	}
}

func TestUsageCoversChildrenThatEndedBetweenSamples(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	e := start(t, s, shell(`head -c 50000000 /dev/zero | sha256sum >/dev/null; `+sleeper))
	e.pids(t, 1)
	s.Sample()
	if u := e.Usage(); u.CPUPercent == 0 {
		t.Errorf("got %+v, want the children's time", u)
	}
}

func TestUsageShowsAFrozenProcess(t *testing.T) {
	t.Parallel()
	s := openSpawner(t)
	e := start(t, s, shell(sleeper))
	_ = syscall.Kill(e.PID(), syscall.SIGSTOP)
	awaitUsage(t, s, e, "it is frozen", func(u Usage) bool { return u.Stopped })
	_ = syscall.Kill(e.PID(), syscall.SIGCONT)
	awaitUsage(t, s, e, "it runs", func(u Usage) bool { return !u.Stopped })
}

func TestMeter(t *testing.T) {
	t.Parallel()
	now := time.Now()
	m := meter{at: now}
	for i, step := range []struct {
		total time.Duration
		want  float64
	}{
		{2000, 200}, {2500, 50},
		{100, 50}, {2700, 10}, // a dip that passes
		{100, 10}, {200, 0}, {500, 30}, // one that stays
	} {
		now = now.Add(time.Second)
		if got := m.advance(step.total*time.Millisecond, now); got != step.want {
			t.Errorf("step %d: got %v%%, want %v%%", i, got, step.want)
		}
	}
}
