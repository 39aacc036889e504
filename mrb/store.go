package mrb

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/messages"
	"github.com/mrb-broker/mrb/messages/store"
	"github.com/mrb-broker/mrb/messages/store/embedded"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/mrb/access"
)

// durable is the message core on the embedded store.
type durable struct {
	core  *messages.Core
	store atomic.Pointer[embedded.Store] // the last that was opened
}

// openStore fails only for a store that is not ours to use. After any other
// trouble the broker starts without durable work, and keeps trying.
func (b *broker) openStore(dir string) error {
	opts := embedded.Options{Unsynced: !b.cfg.Store.Sync}
	b.core = messages.New(messages.Options{
		Open: func() (store.Store, error) {
			opened, err := embedded.Open(dir, opts)
			if err != nil {
				return nil, err
			}
			b.store.Store(opened)
			return opened, nil
		},
		NextID: b.router.NextID, SkipIDs: b.router.SkipIDs, Report: b.report,
	}, storeSettings(b.cfg, b.rules))
	if err := b.core.Open(); errors.Is(err, store.ErrRefused) {
		return fmt.Errorf("the store in %s cannot be used: %w", dir, err)
	}
	return nil
}

// Backup writes a copy of the store. The caller has seen that it is open.
func (d *durable) Backup(w io.Writer) error { return d.store.Load().Backup(w) }

func (b *broker) report(kind messages.Event, message string) {
	b.monitor.Event(monitor.Event{Message: message, Kind: map[messages.Event]monitor.EventKind{
		messages.StoreFailed: monitor.StoreFailed, messages.StoreReopened: monitor.StoreReopened,
		messages.BudgetHigh: monitor.StoreHigh, messages.BudgetFull: monitor.StoreFull, messages.BudgetRecovered: monitor.StoreRecovered,
		messages.Damaged: monitor.RecordDamaged, messages.Heuristic: monitor.TransactionDecided,
	}[kind]})
}

func storeSettings(cfg *ini.Config, rules *access.Rules) messages.Settings {
	limitsOf := func(app *ini.Application) messages.RequestLimits {
		return messages.RequestLimits{MaxAttempts: app.MaxAttempts, RetryDelay: app.RetryDelay, ResultTTL: app.ResultTTL}
	}
	limits, others := map[string]messages.RequestLimits{}, limitsOf(cfg.Undeclared("any"))
	for _, app := range cfg.Applications {
		limits[names.Key(app.Name)] = limitsOf(app)
	}
	s := &cfg.Store
	settings := messages.Settings{
		MaxSize: s.MaxSize, MaxMemory: s.MaxMemory, WarnPercent: s.WarnPercent, RefusePercent: s.RefusePercent,
		MaxMessageSize: s.MaxMessageSize, DuplicateWindow: s.DuplicateWindow,
		MaxTransactionSize: s.MaxTransactionSize, MaxTransactions: s.MaxTransactions, TransactionTimeout: s.TransactionTimeout,
		ReopenDelay: s.ReopenDelay, ReopenCount: s.ReopenCount, Takes: rules.Takes,
		Requests: func(application string) messages.RequestLimits {
			if own, ok := limits[application]; ok {
				return own
			}
			return others
		},
	}
	for _, topic := range cfg.Topics {
		settings.Topics = append(settings.Topics, messages.TopicRule(topic))
	}
	return settings
}
