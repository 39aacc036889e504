package ini

import "time"

func (s *Store) keys() []key {
	return []key{
		{name: "MaxSize", initial: "10G", field: size(&s.MaxSize, megabyte),
			meaning: "The one budget on disk of messages, results, dead letters and the spool"},
		{name: "MaxMemory", initial: "512M", field: size(&s.MaxMemory, megabyte),
			meaning: "The budget in memory of the store's index and of volatile queues"},
		{name: "WarnPercent", initial: "80", field: number(&s.WarnPercent, 1, 100),
			meaning: "Log a warning and send a trap at this share of either budget"},
		{name: "RefusePercent", initial: "90", field: number(&s.RefusePercent, 1, 100),
			meaning: "Refuse new work at this share of either budget. The rest is kept for acknowledgements and results"},
		{name: "WaitForRoom", initial: "0", field: seconds(&s.WaitForRoom, 0),
			meaning: "How long new work waits for room before it is refused. 0: refuse at once"},
		{name: "MaxMessageSize", initial: "16M", field: size(&s.MaxMessageSize, 1),
			meaning: "The largest message. An asynchronous request may be as large as `MaxRequestSize`"},
		{name: "Sync", initial: "Y", field: flag(&s.Sync),
			meaning: "Acknowledge only what is synced to disk. With `N`, a power cut or a crash of the system can lose acknowledged work, or damage the store"},
		{name: "DuplicateWindow", initial: "1h", field: seconds(&s.DuplicateWindow, time.Second),
			meaning: "How long the `Idempotency-Key` of a publish is known"},
		{name: "MaxTransactionSize", initial: "100", field: number(&s.MaxTransactionSize, 1, noLimit),
			meaning: "How many publishes and acknowledgements one transaction may hold"},
		{name: "MaxTransactions", initial: "1000", field: number(&s.MaxTransactions, 1, noLimit),
			meaning: "How many transactions may be open at once"},
		{name: "TransactionTimeout", initial: "10m", field: seconds(&s.TransactionTimeout, time.Millisecond),
			meaning: "The broker decides a prepared transaction that has been open for this long, unless it gives its own timeout"},
		{name: "ReopenDelay", initial: "1s", field: seconds(&s.ReopenDelay, time.Millisecond),
			meaning: "The time between tries to open a store that has failed"},
		{name: "ReopenCount", initial: "0", field: number(&s.ReopenCount, 0, noLimit),
			meaning: "How many such tries are made; then the store stays closed until a restart. 0: without end"},
	}
}

func (c *Config) checkStore(in place, _ keySet) {
	s := &c.Store
	if s.WarnPercent > s.RefusePercent {
		in.at("WarnPercent").failf("is %d, above RefusePercent (%d), so work would be refused unannounced; lower it", s.WarnPercent, s.RefusePercent)
	}
	if !s.Sync {
		in.at("Sync").warnf("is N, so a power cut or a crash of the system can lose acknowledged work, or damage the store")
	}
	if s.MaxSize*int64(s.RefusePercent)/100 < c.MaxRequestSize {
		in.at("MaxSize").warnf("is full at %d%% of %s, so a body of MaxRequestSize (%s) never fits; raise it, or lower that",
			s.RefusePercent, formatSize(s.MaxSize), formatSize(c.MaxRequestSize))
	}
}
