package integration

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/monitor/snmp/snmptest"
)

const storeData = "mrb-data/store/data"

func (b *broker) stopInOrder() {
	b.t.Helper()
	b.signal(syscall.SIGTERM)
	equal(b.t, "exit code", b.wait(), 0)
}

// publishUntilRefused returns how many messages the queue q took, and the refusal.
func (b *broker) publishUntilRefused(body string) (n int, refusal reply) {
	b.t.Helper()
	for ; n < 10000; n++ {
		if refusal = b.messages("POST", "queues/q", body); refusal.status != 200 {
			break
		}
	}
	return n, refusal
}

func (b *broker) healthIs(status string) {
	b.t.Helper()
	eventually(b.t, "the broker is "+status, func() bool {
		return decode[struct{ Status string }](b.t, b.api("GET", "/healthz", "")).Status == status
	})
}

func TestBudgetWarnsRefusesAndWaitsForRoom(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t)
	config := "[SNMP]\nNMSAddress = " + nms.Address + "\n[STORE]\nMaxSize = 1M\n"
	b, body := start(t, config), noise(8000)
	b.declareQueue("q", "")
	for range 105 {
		b.publishTo("queues/q", body)
	}
	nms.Wait(t, "mrbStoreHigh")
	b.healthIs("ok")
	n, refusal := b.publishUntilRefused(body)
	contains(t, refusal.fails(t, api.StoreFull, api.NeverStarted).Detail, "90%", "MaxSize")
	nms.Wait(t, "mrbStoreFull")
	b.healthIs("degraded")

	b.reloadWith(config + "WaitForRoom = 20ms").ok(t)
	b.messages("POST", "queues/q", body).fails(t, api.StoreFull, api.NeverStarted)
	b.reloadWith(config + "WaitForRoom = 1h").ok(t)
	waiting := b.raw(requestHead("POST /messages/queues/q", "Content-Length: 8000") + body)
	b.queueHolds("q", 105+n, 0, 0)
	b.consumeMany("q", 105+n+1)
	waiting.reply().ok(t)
	nms.Wait(t, "mrbStoreRecovered")
	b.healthIs("ok")
}

func TestBacklogMayOutgrowMaxMemoryButItsIndexMayNot(t *testing.T) {
	t.Parallel()
	b := start(t, "[STORE]\nMaxMemory = 1M")
	b.declareQueue("q", "")
	b.publishMany(11700, func(int) string { return strings.Repeat("x", 200) })
	_, refusal := b.publishUntilRefused("")
	contains(t, refusal.fails(t, api.StoreFull, api.NeverStarted).Detail, "MaxMemory")
	b.consumeMany("q", 1000)
	b.publishTo("queues/q", "")
}

func TestBackupUnderLoadRestoresAllThatCameBeforeIt(t *testing.T) {
	t.Parallel()
	b, large := start(t, ""), noise(1<<20)
	b.declareQueue("q", "")
	b.declareQueue("large", "")
	b.publishTo("queues/large", large)
	var acknowledged atomic.Int64
	link, ended := b.goClient(client.Options{}), make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil; i++ {
			if _, err = link.Publish(t.Context(), &client.Message{Queue: "q", Body: []byte(strconv.Itoa(i))}); err == nil {
				acknowledged.Add(1)
			}
		}
		ended <- err
	}()
	eventually(t, "there is load", func() bool { return acknowledged.Load() > 50 })
	before := int(acknowledged.Load())
	b.mrb("backup", "copy")
	link.Close()
	_ = receive(t, "the publisher's end", ended) // it is that of the closed link

	fresh := prepare(t, "")
	fresh.write("cut", b.read("copy")[:1000])
	_, stderr, _ := fresh.try("restore", "cut")
	contains(t, stderr, "cut off")
	fresh.mrb("restore", b.path("copy"))
	_, stderr, _ = fresh.try("restore", b.path("copy"))
	contains(t, stderr, "already holds a store")
	fresh.start()
	n := fresh.showQueue("q").Ready
	equal(t, "it has all that came before", n >= before, true)
	seen := fresh.consumeMany("q", n)
	for i := range n {
		equal(t, fmt.Sprint("copies of ", i), seen[strconv.Itoa(i)], 1)
	}
	m := fresh.take("large", 1)[0]
	equal(t, "the large body, and ids that rise", string(m.Bytes()) == large && fresh.publishTo("queues/q", "").ID > m.ID+uint64(n), true)
}

// storeFiles returns the size of the store's files, and a digest of them.
func (b *broker) storeFiles() (size int, digest string) {
	files, _ := filepath.Glob(b.path("mrb-data/store/*"))
	for _, file := range files {
		content, _ := os.ReadFile(file) // a compaction's files come and go
		size, digest = size+len(content), fmt.Sprintf("%s %s:%x", digest, filepath.Base(file), sha256.Sum256(content))
	}
	return size, digest
}

func TestStoreThatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	change := func(b *broker, do func(*bbolt.Tx) error) {
		db, err := bbolt.Open(b.path(storeData), 0o600, nil)
		check(t, err)
		check(t, db.Update(do))
		check(t, db.Close())
	}
	for says, spoil := range map[string]func(*broker){
		"run a newer mrb": func(b *broker) {
			change(b, func(tx *bbolt.Tx) error { return tx.Bucket([]byte("mrb")).Put([]byte("format"), []byte("2")) })
		},
		"not an mrb store": func(b *broker) { change(b, func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("mrb")) }) },
		"cannot be used":   func(b *broker) { b.write(storeData, noise(1<<20)) },
	} {
		b := start(t, "")
		b.declareQueue("q", "")
		b.stopInOrder()
		spoil(b)
		_, before := b.storeFiles()
		b.launch()
		equal(t, "it fails", b.wait() != 0, true)
		contains(t, b.console.String(), says)
		_, after := b.storeFiles()
		equal(t, "the files", after, before)
	}
}

func TestSecondBrokerOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.declareQueue("q", "")
	b.publishTo("queues/q", "before")
	second := prepare(t, "DataDir = "+b.path("mrb-data"))
	second.launch()
	equal(t, "it fails", second.wait() != 0, true)
	contains(t, second.console.String(), "another broker")
	b.publishTo("queues/q", "after")
	b.killOutright()
	b.start()
	equal(t, "bodies", bodiesOf(b.take("q", 9)), "before after")
}

func TestOneFlippedBitCostsOneMessage(t *testing.T) {
	t.Parallel()
	const n = 10000
	b, body := start(t, ""), func(i int) string { return fmt.Sprintf("<message %d>", i) }
	b.declareQueue("q", "")
	b.publishMany(n, body)
	b.stopInOrder()
	data := []byte(b.read(storeData))
	b.write(storeData, string(bytes.ReplaceAll(data, []byte(body(5000)), []byte("<lessage 5000>")))) // old pages may hold copies
	b.start()
	seen := b.consumeMany("q", n-1)
	for i := range n {
		equal(t, "it came: "+body(i), seen[body(i)] == 1, i != 5000)
	}
	b.queueHolds("q", 0, 0, 1)
	equal(t, "reason", b.browse("q/dead")[0].Reason, api.ReasonDamaged)
	b.logged("is damaged, and has been set aside")
}

func TestDiskUseFollowsLiveDataAndNotHistory(t *testing.T) {
	t.Parallel()
	const n = 1500
	b, body := start(t, ""), strings.Repeat("x", 8000)
	b.declareQueue("q", "")
	b.publishTo("queues/q", "dead", "Mrb-TTL", "1ms")
	b.publishTo("queues/q", "next year", "Mrb-Delay", "8760h")
	for range 2 {
		b.publishMany(n, func(int) string { return body })
		size, _ := b.storeFiles()
		equal(t, "the backlog is on disk", size > n*len(body), true)
		b.consumeMany("q", n)
	}
	eventually(t, "the space is given back", func() bool {
		info, err := os.Stat(b.path(storeData))
		return err == nil && info.Size() < 1<<20
	})
	eventually(t, "so is that of the journals and the reserve", func() bool { size, _ := b.storeFiles(); return size < 8<<20 })
	b.killOutright()
	b.start()
	equal(t, "what is left", bodiesOf(b.browse("q/dead"))+", "+bodiesOf(b.browse("q/messages")), "dead, next year")
}
