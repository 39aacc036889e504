package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/messages/store"
)

// traffic makes the changes that the message core does.
type traffic struct {
	batch       store.Batch
	body, entry []byte
	key         [13]byte
}

func newTraffic(size int) *traffic {
	return &traffic{body: make([]byte, size), entry: make([]byte, 25)}
}

func (t *traffic) keyOf(kind byte, id, size int) []byte {
	t.key = [13]byte{kind, 5: byte(id >> 24), byte(id >> 16), byte(id >> 8), byte(id)}
	return t.key[:size]
}

func (t *traffic) publish(id int) {
	t.batch.Put(t.keyOf('b', id, 9), t.body)
	t.deliver(id)
}

func (t *traffic) deliver(id int) { t.batch.Put(t.keyOf('e', id, 13), t.entry) }

func (t *traffic) acknowledge(id int) {
	t.batch.Delete(t.keyOf('b', id, 9))
	t.batch.Delete(t.keyOf('e', id, 13))
}

func (t *traffic) run(b *testing.B, s *Store, count, group int, each func(id int)) {
	for id := range count {
		if each(id); id%group == group-1 || id == count-1 {
			must(b, s.Commit(&t.batch))
			t.batch.Reset()
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure also reports the process's CPU time, which includes the checkpoints.
func measure(b *testing.B, work func()) {
	b.ReportAllocs()
	b.ResetTimer()
	start := cpuTime()
	work()
	b.ReportMetric(float64(cpuTime()-start)/float64(b.N), "cpu-ns/op")
	b.StopTimer()
}

// BenchmarkBareSync is the least that a lone commit can cost.
func BenchmarkBareSync(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "file"))
	must(b, err)
	defer file.Close()
	must(b, errors.Join(writeZeros(file, 0, maxJournal), file.Sync()))
	record := make([]byte, 300)
	measure(b, func() {
		for i := range b.N {
			_, err := file.WriteAt(record, int64(i*len(record)%(maxJournal-len(record))))
			must(b, errors.Join(err, syncData(file)))
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	for _, c := range []struct{ size, group int }{{200, 1}, {200, 64}, {200, 256}, {1024, 256}, {64 << 10, 64}, {512 << 10, 8}} {
		b.Run(fmt.Sprintf("size=%d/group=%d", c.size, c.group), func(b *testing.B) {
			s, t := open(b, b.TempDir(), Options{}), newTraffic(c.size)
			measure(b, func() { t.run(b, s, b.N, c.group, t.publish) })
		})
	}
}

// BenchmarkLife publishes, delivers and acknowledges each message, behind a backlog.
func BenchmarkLife(b *testing.B) {
	for _, c := range []struct{ size, group, backlog int }{{200, 64, 512}, {200, 256, 512}, {200, 256, 100_000}, {1024, 256, 1_000_000}} {
		b.Run(fmt.Sprintf("size=%d/group=%d/backlog=%d", c.size, c.group, c.backlog), func(b *testing.B) {
			if b.N == 1 {
				return // not worth a backlog
			}
			s, t := open(b, b.TempDir(), Options{}), newTraffic(c.size)
			t.run(b, s, c.backlog, 256, t.publish)
			measure(b, func() {
				t.run(b, s, b.N, c.group, func(id int) {
					t.publish(id + c.backlog)
					t.deliver(id + c.group)
					t.acknowledge(id)
				})
			})
		})
	}
}

func BenchmarkMillionStored(b *testing.B) {
	const count = 1_000_000
	s, t := open(b, b.TempDir(), Options{}), newTraffic(1024)
	t.run(b, s, count, 256, t.publish)
	b.Logf("%d MB on disk", s.DiskSize()>>20)
	b.Run("get", func(sub *testing.B) {
		measure(sub, func() {
			for id := range sub.N {
				if _, err := s.Get(t.body[:0], t.keyOf('b', id%count, 9)); err != nil {
					sub.Fatal(err)
				}
			}
		})
	})
	must(b, s.Close())
	b.Run("open and scan", func(b *testing.B) {
		for b.Loop() {
			s := open(b, s.dir, Options{})
			must(b, s.Scan([]byte("e"), func(_, _ []byte) error { return nil }))
			must(b, s.Close())
		}
	})
}
