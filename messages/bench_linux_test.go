package messages

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store"
)

// These measure the core alone, in CPU time, which other work on the machine changes little.

const million = 1_000_000

// tape is a store that costs next to nothing. It replays what it has recorded, and every body is empty.
type tape struct {
	recording bool
	records   [256]store.Batch
}

func (t *tape) Commit(b *store.Batch) error {
	if t.recording {
		for key, value := range store.Changes(b.Bytes()) {
			if key[0] != bodyRecord {
				t.records[key[0]].Put(key, value)
			}
		}
	}
	return nil
}

func (t *tape) Get(dst, key []byte) ([]byte, error) {
	if key[0] != bodyRecord {
		return nil, store.ErrNotFound
	}
	return binary.BigEndian.AppendUint32(dst, crc32.Checksum(key, castagnoli)), nil
}

func (t *tape) Scan(prefix []byte, visit func(key, value []byte) error) error {
	for key, value := range store.Changes(t.records[prefix[0]].Bytes()) {
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (*tape) Tight() bool  { return false }
func (*tape) Close() error { return nil }

func onTape(b *testing.B, t *tape) *rig {
	r := newRig(b)
	r.open = func() (store.Store, error) { return t, nil }
	r.ok(r.restart())
	return r
}

func cpuTime() time.Duration {
	var use syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &use)
	return time.Duration(use.Utime.Nano() + use.Stime.Nano())
}

func measure(b *testing.B, n int, unit string, work func()) {
	began := cpuTime()
	work()
	b.ReportMetric(float64(cpuTime()-began)/float64(n), "cpu-ns/"+unit)
}

// flood publishes n messages, 256 to a commit.
func (r *rig) flood(n int, vary func(i int, m *Message)) {
	m := on("orders.new", strings.Repeat("x", 128))
	m.Publisher, m.Address = "shop", "127.0.0.1"
	done := func(_ api.Published, err error) {
		if err != nil {
			panic(err)
		}
	}
	for i := range n {
		vary(i, &m)
		if r.Publish(&m, done); i%256 == 255 || i == n-1 {
			r.ok(r.do(func(*state) error { return nil }))
		}
	}
}

func same(int, *Message) {}

func numbered(format string, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

func BenchmarkPublish(b *testing.B) {
	for name, declare := range map[string]func(*rig){
		"plain":    func(r *rig) { r.declare("q", api.QueueSpec{}, "orders.*") },
		"ordered":  func(r *rig) { r.declare("q", byPublisher(), "orders.*") },
		"volatile": func(r *rig) { r.declare("q", api.QueueSpec{Storage: api.Volatile}, "orders.*") },
		"filtered": func(r *rig) { r.declare("q", filtered(`publisher == "shop"`)) },
		"1000 subscriptions": func(r *rig) {
			for _, name := range numbered("q%d", 1000) {
				r.declare(name, api.QueueSpec{}, "orders."+name)
			}
			r.declare("q", api.QueueSpec{}, "orders.*")
		},
		"fan-out 100": func(r *rig) {
			for _, name := range numbered("q%d", 100) {
				r.declare(name, api.QueueSpec{}, "orders.*")
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			r := onTape(b, new(tape))
			declare(r)
			b.ReportAllocs()
			b.ResetTimer()
			measure(b, b.N, "op", func() { r.flood(b.N, same) })
		})
	}
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMillion loads a backlog, browses it, receives a tenth and purges the rest.
func BenchmarkMillion(b *testing.B) {
	publishers := numbered("p%d", 10_000)
	for name, vary := range map[string]func(int, *Message){
		"plain":       same,
		"ttl":         func(i int, m *Message) { m.TTL, m.Priority = time.Hour+time.Duration(i*7919%3600)*time.Second, i%10 },
		"delay":       func(i int, m *Message) { m.Delay = time.Hour + time.Duration(i*7919%3600)*time.Second },
		"10000 lanes": func(i int, m *Message) { m.Publisher = publishers[i%len(publishers)] },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				recorded, spec := &tape{recording: true}, api.QueueSpec{}
				r := onTape(b, recorded)
				if name == "10000 lanes" {
					spec = byPublisher()
				}
				r.declare("q", spec, "orders.*")
				measure(b, million, "publish", func() { r.flood(million, vary) })
				r.stop()
				recorded.recording = false
				before := heapBytes()
				measure(b, million, "load", func() { r.ok(r.restart()) })
				b.ReportMetric((heapBytes()-before)/million, "heap-B/entry")
				measure(b, million, "browse", func() { r.browse("q", false) })
				if name != "delay" {
					measure(b, million/10, "receive+ack", func() { r.consumeAll(million / 10) })
				}
				measure(b, must(r.Queue("q")).Ready+must(r.Queue("q")).Delayed, "purge", func() { must(r.Purge("q", false, nil)) })
			}
		})
	}
}

// consumeAll receives n messages, 10,000 at a time, and acknowledges them.
func (r *rig) consumeAll(n int) {
	c := must(r.Consume("q", 10_000))
	for n > 0 {
		var receipts api.Receipts
		for _, d := range must(takeNow(c, 10_000)) {
			receipts.Receipts = append(receipts.Receipts, d.Receipt)
		}
		n -= must(r.Ack("q", receipts)).Count
	}
}
