package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const recoveryTarget = 10 // times sooner than supervisord

func recoverySuite(ctx context.Context, b *bench) {
	b.section("Recovery", "From `kill -9` of the only engine until its replacement answers, asked each millisecond. "+
		"mrb has `Reload = Y`. supervisord has `autorestart=true` and `startsecs=0`, and its server is asked directly.")
	defer b.timeTable()()
	times := alternate(ctx, b, "Recovery", b.rounds,
		entrant[float64]{"HTTP server", func(s *scope) (float64, error) { return brokerRecovery(s, httpEngine(s)) }},
		entrant[float64]{"supervisord", supervisordRecovery},
		entrant[float64]{"native engine", func(s *scope) (float64, error) { return brokerRecovery(s, nativeEngine(s)) }})
	b.timeRow("The same HTTP server", times[0], "supervisord", times[1], recoveryTarget)
	b.timeRow("A native engine", times[2], "supervisord", times[1], recoveryTarget)
}

// brokerRecovery has a broker of its own, since a second early death would meet the back-off.
func brokerRecovery(s *scope, command string) (float64, error) {
	b, err := startBroker(s, 1, "Reload = Y\n"+entry(command, 1, 1))
	if err != nil {
		return 0, err
	}
	running, err := b.engines()
	if err != nil {
		return 0, err
	}
	if len(running) != 1 {
		return 0, fmt.Errorf("the broker has %d engines, not one", len(running))
	}
	return timeRecovery(s, running[0].PID, b.url(appPath+"pid"))
}

func supervisordRecovery(s *scope) (float64, error) {
	address, err := startSupervised(s)
	if err != nil {
		return 0, err
	}
	url := "http://" + address + "/pid"
	name, err := whoAnswers(s, url)
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(name)
	if err != nil {
		return 0, err
	}
	return timeRecovery(s, pid, url)
}

// timeRecovery kills pid, and returns the milliseconds until another process answers at url.
func timeRecovery(s *scope, pid int, url string) (float64, error) {
	if pid <= 1 {
		return 0, fmt.Errorf("the engine's process id is %d", pid)
	}
	victim, err := os.FindProcess(pid)
	if err != nil {
		return 0, err
	}
	s.sleep(250 * time.Millisecond) // for the supervisor to be at rest
	old, err := whoAnswers(s, url)
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := victim.Kill(); err != nil {
		return 0, err
	}
	err = s.await("the replacement", func() error {
		name, err := whoAnswers(s, url)
		if err == nil && name == old {
			err = errors.New("the old engine still answers")
		}
		return err
	})
	return milliseconds(time.Since(killed)), err
}

// whoAnswers returns the engine's id if a broker gives it, and else the server's pid.
func whoAnswers(s *scope, url string) (string, error) {
	body, header, err := fetch(s, http.MethodGet, url, nil)
	if id := header.Get(api.HeaderEngine); id != "" {
		return id, err
	}
	return string(body), err
}
