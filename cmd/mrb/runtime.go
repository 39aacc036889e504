package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// shareCores leaves half of the cores to others, unless $GOMAXPROCS is set. The broker,
// its engines and the load generator share a host, and spare scheduler threads
// cost more in spinning and wake-ups than they give.
func shareCores() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)/2))
	}
}

// garbageRoom is the garbage that a large heap may gather between collections.
const garbageRoom = 48 << 20

// limitGarbage keeps a large backlog's index from costing twice its size, as it
// would by Go's default, unless $GOGC is set. It returns when ctx ends.
func limitGarbage(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for every, percent := time.Tick(time.Second), 100; os.Getenv("GOGC") == ""; {
		select {
		case <-ctx.Done():
			return
		case <-every:
		}
		metrics.Read(live)
		if want := int(min(max(100*garbageRoom/(live[0].Value.Uint64()+1), 25), 100)); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}
