package snmp

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/mrb-broker/mrb/monitor/internal/crew"
	"github.com/mrb-broker/mrb/monitor/internal/text"
)

const queueSize = 1024

// receiver is the queue and the goroutine of one NMSAddress.
type receiver struct {
	sender   *Sender
	address  string
	settings atomic.Pointer[settings] // its own, so that it never gets credentials meant for its successor
	queue    chan []gosnmp.SnmpPDU
	worker   *crew.Worker
	missed   atomic.Uint64 // not yet reported
	failing  bool
}

// add makes room by dropping the oldest trap: the newest tell the present state.
func (r *receiver) add(trap []gosnmp.SnmpPDU) {
	for {
		select {
		case r.queue <- trap:
			return
		default:
		}
		select {
		case <-r.queue:
			r.miss()
		default:
		}
	}
}

func (r *receiver) miss() {
	r.missed.Add(1)
	r.sender.dropped.Add(1)
}

func (r *receiver) run(ctx context.Context) {
	sending, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })
	for ctx.Err() == nil || len(r.queue) > 0 {
		select {
		case trap := <-r.queue:
			r.send(sending, trap)
		case <-ctx.Done():
		}
	}
	r.reportMissed()
}

func (r *receiver) send(ctx context.Context, trap []gosnmp.SnmpPDU) {
	err := r.settings.Load().deliver(ctx, r.address, trap)
	switch {
	case err == nil:
		r.reportMissed()
	case r.failing || ctx.Err() != nil:
		r.miss()
	default:
		r.miss()
		r.sender.log.Warn().Msgf("Traps do not reach %s: %v.", r.address, err)
	}
	r.failing = err != nil
}

func (r *receiver) reportMissed() {
	if n := r.missed.Swap(0); n > 0 {
		r.sender.log.Warn().Msgf("%s missed %s.", r.address, text.Count(n, "trap"))
	}
}
