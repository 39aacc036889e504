// Package snmp sends the broker's traps and informs, in SNMP v2c or v3.
package snmp

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gosnmp/gosnmp"
	"github.com/rs/zerolog"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor/internal/crew"
)

// grace is how long a retired receiver may go on sending what it has queued.
const grace = 500 * time.Millisecond

// Sender is safe for concurrent use, with one Prepare at a time.
type Sender struct {
	log      *zerolog.Logger
	started  time.Time
	boots    uint32 // 0 until version 3 traps first need it
	settings atomic.Pointer[settings]
	dropped  atomic.Uint64
	crew     crew.Crew

	mu        sync.Mutex
	receivers map[string]*receiver
}

// New returns a sender to the receivers of cfg. Traps queue until Run.
func New(cfg *ini.Config, log *zerolog.Logger) (*Sender, error) {
	s := &Sender{log: log, started: time.Now()}
	commit, err := s.Prepare(cfg)
	if err != nil {
		return nil, err
	}
	commit()
	return s, nil
}

// Run sends until ctx ends, and then briefly what is left.
func (s *Sender) Run(ctx context.Context) {
	s.crew.Start()
	<-ctx.Done()
	s.crew.Stop(grace + grace/2)
}

// Prepare checks cfg; commit switches to it. A receiver that stays keeps its queue.
func (s *Sender) Prepare(cfg *ini.Config) (commit func(), err error) {
	next, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	if next.authoritative() && s.boots == 0 {
		if s.boots, err = countBoot(cfg.DataDir, s.started); err != nil {
			return nil, err
		}
	}
	next.started, next.boots = s.started, s.boots
	return func() { s.commit(next) }, nil
}

func (s *Sender) commit(next *settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.settings.Swap(next)
	if next.authoritative() && (old == nil || !old.authoritative() || old.engineID != next.engineID) {
		s.log.Info().Msgf("SNMPv3 traps carry the engine ID 0x%x.", next.engineID)
	}
	receivers := map[string]*receiver{}
	for _, address := range next.NMSAddress {
		r := cmp.Or(receivers[address], s.receivers[address])
		if r == nil {
			r = &receiver{sender: s, address: address, queue: make(chan []gosnmp.SnmpPDU, queueSize)}
			r.worker = s.crew.Add(r.run)
		}
		r.settings.Store(next)
		receivers[address] = r
	}
	for address, r := range s.receivers {
		if receivers[address] == nil {
			r.worker.Retire()
		}
	}
	s.receivers = receivers
}

// Send queues t for every receiver, and never waits.
func (s *Sender) Send(t Trap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.receivers {
		r.add(t.variables(s.settings.Load().broker, time.Since(s.started)))
	}
}

// Test sends a test trap to every receiver, ahead of its queue, and says how each went.
func (s *Sender) Test(ctx context.Context) ([]api.TrapResult, error) {
	settings := s.settings.Load()
	if len(settings.NMSAddress) == 0 {
		return nil, errors.New("there is nobody to send a trap to: set NMSAddress in [SNMP], then reload")
	}
	trap := Trap{Notification: Test, Message: "An operator asked for this test trap."}
	results := make([]api.TrapResult, len(settings.NMSAddress))
	var wg sync.WaitGroup
	for i, address := range settings.NMSAddress {
		wg.Go(func() {
			err := settings.deliver(ctx, address, trap.variables(settings.broker, time.Since(s.started)))
			results[i] = api.TrapResult{Address: address, Acknowledged: settings.Inform && err == nil}
			if err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	wg.Wait()
	return results, nil
}

// Dropped counts, for each receiver, the traps that could not be queued, sent or acknowledged.
func (s *Sender) Dropped() uint64 { return s.dropped.Load() }
