package main

import "context"

// The targets, in times the peer's rate.
const (
	syncedTarget     = 8   // JetStream syncing always
	beanstalkdTarget = 5   // beanstalkd -f0
	unsyncedTarget   = 1   // JetStream by default, at 256 publishers
	loneTarget       = 0.9 // JetStream syncing always, with one publisher
	endToEndTarget   = 4   // JetStream syncing always
)

const endToEnd = "Publish, receive and acknowledge"

func durableSuite(ctx context.Context, b *bench) {
	b.section("Durable messages", "Each publisher waits for its acknowledgement, which mrb gives after a sync. Each run has a fresh store. "+
		"Bodies have 128 bytes unless the case says otherwise. JetStream has one stream on file; end to end it has a pull consumer with "+
		"explicit acknowledgements, and its p99 is that of the publish. For fan-out it has 100 idle consumers.")
	defer b.rateTable()()
	const synced = "JetStream, syncing always"
	one := flow{queues: 1}
	ours, always, unsynced, bean := publishing("Publish", one), jetStream(synced, syncAlways, one), jetStream("JetStream, not syncing", syncDefault, one), beanstalkd()
	b.compare(ctx, 1, smallBody, match{ours, always, loneTarget}, match{ours, unsynced, 0}, match{ours, bean, 0})
	b.compare(ctx, 64, smallBody, match{ours, always, syncedTarget}, match{ours, unsynced, 0}, match{ours, bean, beanstalkdTarget})
	b.compare(ctx, 256, smallBody, match{ours, always, syncedTarget}, match{ours, unsynced, unsyncedTarget}, match{ours, bean, beanstalkdTarget})

	consumed := flow{queues: 1, consumed: true}
	for _, callers := range []int{64, 256} {
		b.compare(ctx, callers, smallBody, match{publishing(endToEnd, consumed), jetStream(synced+", consumed", syncAlways, consumed), endToEndTarget})
	}
	b.compare(ctx, 64, 64<<10, match{publishing("Publish 64 KB", one), always, 0})
	b.compare(ctx, 4, 10<<20, match{publishing("Publish 10 MB", one), always, 0})
	fanOut := flow{queues: 100}
	b.compare(ctx, 64, smallBody, match{publishing("Fan-out to 100 queues", fanOut), jetStream(synced+", 100 consumers", syncAlways, fanOut), 0})

	// Requests that nobody waits for may outrun the engines.
	b.compareLoads(ctx, match{ours: overLink("Submit", "QueueMaxSize = 100000000", "submit")}, match{ours: overLink("Submit to result", "", "submit", "--wait")})
}
