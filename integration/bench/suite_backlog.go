package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const (
	fullBacklog    = 1_000_000
	backlogQueue   = "backlog"
	backlogMB      = 250
	restartSeconds = 3
	backlogTarget  = 0.7 // times the rate with an empty store
)

func backlogSuite(ctx context.Context, b *bench) {
	b.section("A backlog", fmt.Sprintf("%d messages of 1 KB wait in one queue. The rates are those of 128-byte messages through a second queue "+
		"of the same store. The broker's own memory is `RssAnon`, which leaves out the store's mapped file.", b.backlog))
	var restarts []float64
	memory := alternate(ctx, b, "Backlog", 1, entrant[float64]{"mrb", func(s *scope) (mb float64, err error) {
		mb, restarts, err = measureBacklog(s, b)
		return mb, err
	}})[0]
	defer b.table("With the backlog", "Highest", "Target")()
	if b.backlog != fullBacklog {
		b.note("The targets are meant for %d messages.", fullBacklog)
	}
	b.limitRow("The broker's own memory", memory, backlogMB, "MB")
	b.limitRow("From a new start until a receive is answered", restarts, restartSeconds, "s")
}

// measureBacklog prints the rates, and returns the highest memory and the time of each restart.
func measureBacklog(s *scope, b *bench) (mb float64, restarts []float64, err error) {
	full, err := startBroker(s, 0, "")
	if err != nil {
		return 0, nil, err
	}
	watch := func(f func() error) error {
		peak, err := full.peakDuring(f)
		mb = max(mb, peak)
		return err
	}
	if err := watch(func() error { return full.fill(b.backlog) }); err != nil {
		return 0, nil, err
	}
	for range b.rounds {
		full.stop()
		began := time.Now()
		if err := full.launch(); err != nil {
			return 0, nil, err
		}
		if err := watch(func() error { return s.await("a message", func() error { return full.receiveOne(backlogQueue) }) }); err != nil {
			return 0, nil, err
		}
		restarts = append(restarts, time.Since(began).Seconds())
	}
	beside := func(name string, f flow) match {
		return match{&side{name: name, run: func(_ *scope, w work, _ settings) (r result, err error) {
			err = watch(func() (err error) {
				r, err = full.publish(w, f)
				return err
			})
			return r, errors.Join(err, full.purge(queueName(0)))
		}}, publishing("An empty store", f), backlogTarget}
	}
	defer b.rateTable()()
	b.compare(s.ctx, 256, smallBody, beside("Publish", flow{queues: 1}), beside(endToEnd, flow{queues: 1, consumed: true}))
	if err := full.checkHolds(backlogQueue, b.backlog-b.rounds); err != nil { // each restart leased one
		return 0, nil, err
	}
	return mb, restarts, nil
}

func (b *broker) fill(count int) error {
	if err := b.declare(backlogQueue, backlogQueue); err != nil {
		return err
	}
	w := work{callers: 256, size: 1 << 10, duration: 10 * time.Minute}
	if _, err := b.bench(w, "publish", "--target", backlogQueue, "--count", strconv.Itoa(count)); err != nil {
		return err
	}
	return b.checkHolds(backlogQueue, count)
}

// peakDuring samples the broker's own memory until f has returned, since Linux keeps no peak of it.
func (b *broker) peakDuring(f func() error) (mb float64, err error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	for finished := false; ; {
		select {
		case err = <-done:
			finished = true
		case <-time.After(50 * time.Millisecond):
		}
		now, unread := b.memory("RssAnon")
		if mb = max(mb, now); finished {
			return mb, errors.Join(err, unread)
		}
	}
}
