package messages

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/messages/store/storetest"
)

var seeds = flag.Int("seeds", 2, "scripts that are run with a failure at every step")

const (
	tick        = 10 * time.Second
	scriptSteps = 90
)

// A script is run once for each operation on the store, with that one failing. What the
// core then shows must be what the model has before the step or after it, and after it
// if the step was acknowledged.
func TestEveryStoreOperationFails(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			for n, failed := 1, "open"; failed != "" && !t.Failed(); n++ {
				if failed = play(t, seed, scriptSteps, n, storetest.FailForgotten); failed == "commit" {
					play(t, seed, scriptSteps, n, storetest.FailApplied)
				}
			}
		})
	}
}

func TestCoreFollowsModel(t *testing.T) {
	t.Parallel()
	for seed := range 2 * *seeds {
		play(t, seed, 4*scriptSteps, 0, storetest.Succeed)
	}
}

// player runs a script on a core and on the model.
type player struct {
	*rig
	*rand.Rand
	m     *model
	began time.Time
	log   []string

	watched          bool // compare after every step, and not only after a failure
	armed            atomic.Bool
	crashed, misread atomic.Bool // during this step

	serial    int
	ids       map[int]uint64
	sent      map[int]Message // under a key
	receipts  map[string]string
	claims    map[int]*Claim
	consumers map[string]*Consumer
	holders   map[string]int // their numbers in the model
}

// play fails the n-th operation and, after half of the commits, one soon after. It returns the first's name.
func play(t *testing.T, seed, steps, n int, outcome storetest.Outcome) (failed string) {
	synctest.Test(t, func(t *testing.T) {
		p := &player{
			rig: newRig(t), Rand: rand.New(rand.NewPCG(uint64(seed), 0)), began: time.Now(), watched: n == 0,
			m:   &model{now: 1, queues: map[string]modelQueue{}, keys: map[int]int{}, transactions: map[string]modelTransaction{}},
			ids: map[int]uint64{}, sent: map[int]Message{}, receipts: map[string]string{}, claims: map[int]*Claim{},
			consumers: map[string]*Consumer{}, holders: map[string]int{},
		}
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("seed %d, operation %d (%s), outcome %d:\n%s", seed, n, failed, outcome, strings.Join(p.log, "\n"))
			}
		})
		p.settings.ReopenDelay = time.Microsecond
		var count, second atomic.Int64
		p.failWith(func(op string) storetest.Outcome {
			if !p.armed.Load() {
				return storetest.Succeed
			}
			if at := count.Add(1); at == int64(n) {
				if failed = op; op == "commit" && n%2 == 0 {
					second.Store(at + 1 + at/2%12)
				}
			} else if at != second.Load() {
				return storetest.Succeed
			}
			p.misread.CompareAndSwap(false, op == "get")
			p.crashed.CompareAndSwap(false, op != "get")
			return outcome
		})
		p.reboot()
		for _, name := range modelQueues {
			p.declareQueue(name)
		}
		for range steps {
			p.anyStep()
		}
		p.fail.Store(nil)
		p.expect(p.m)
		p.countsAsLoaded()
		p.reboot()
		p.drain()
	})
	return failed
}

// attempt makes a call during which the store may fail, and waits until that is open again.
func (p *player) attempt(what string, call func() error) (err error) {
	p.crashed.Store(false)
	p.misread.Store(false)
	p.armed.Store(true)
	err = call()
	pass(10 * time.Microsecond)
	p.armed.Store(false)
	p.log = append(p.log, fmt.Sprintf("%s: %v (crashed %v, misread %v)", what, err, p.crashed.Load(), p.misread.Load()))
	if p.crashed.Load() {
		clear(p.consumers)
	}
	return err
}

// step makes a call whose effect is change.
func (p *player) step(what string, call func() error, change func(*model)) {
	switch err := p.attempt(what, call); {
	case err == nil:
		p.become(p.m.after(change))
	case !p.crashed.Load() || !errors.Is(err, api.StoreUnavailable):
		p.t.Fatal(err)
	case api.AsError(err).Outcome == api.NeverStarted:
		p.become(p.m)
	default:
		p.become(p.m, p.m.after(change))
	}
}

// refusal makes a call that must be refused, and change nothing.
func (p *player) refusal(what string, code api.Code, call func() error) {
	p.refused(p.attempt(what, call), code)
	p.become(p.m)
}

// become moves on to the one of the candidates that the core agrees with.
func (p *player) become(candidates ...*model) {
	if p.crashed.Load() {
		for i, m := range candidates {
			candidates[i] = m.after((*model).crash)
		}
	}
	if p.m = candidates[0]; p.watched || p.crashed.Load() || p.misread.Load() {
		p.expect(candidates...)
	}
}

func (p *player) expect(candidates ...*model) {
	got := p.view()
	for _, p.m = range candidates {
		if slices.Equal(got, p.m.view()) {
			return
		}
	}
	for _, m := range candidates {
		p.t.Errorf("-model +core:\n%s", cmp.Diff(m.view(), got))
	}
	p.t.FailNow()
}

// bodyFor makes some bodies large.
func bodyFor(serial int) []byte {
	body := fmt.Appendf(nil, "%d %s ", serial, [...]string{"even", "odd"}[serial%2])
	if serial%23 == 3 {
		return bytes.Repeat(body, inlineSize/len(body)+1)
	}
	return body
}

func (p *player) serialOf(m *Stored) (serial int) {
	body := must(m.Bytes())
	if _, err := fmt.Sscan(string(body[:min(len(body), 8)]), &serial); err != nil || !bytes.Equal(body, bodyFor(serial)) {
		p.t.Fatalf("message %d has the body %.40q", m.ID, body)
	}
	return serial
}

// view is the model's view, of the core.
func (p *player) view() (lines []string) {
	show := func(queue string, v *Seen) {
		serial, due := p.serialOf(&v.Stored), 0
		if p.ids[serial] = v.ID; v.Due != nil {
			due = int(v.Due.Sub(p.began)/tick) + 2
		}
		lines = append(lines, describe(queue, serial, v.State, v.Reason, v.Priority, v.Attempt, due))
	}
	var names []string
	if _, err := p.Queue(requests); err == nil {
		names = append(names, requests)
	}
	for _, q := range must(p.Queues()) {
		names, lines = append(names, q.Name), append(lines, fmt.Sprintf("queue %s %q paused %v", q.Name, q.Subscriptions[0].Filter, q.Paused))
	}
	for _, name := range names {
		for _, v := range append(p.browse(name, false), p.browse(name, true)...) {
			show(name, v)
		}
	}
	for serial, id := range p.ids {
		if p.sent[serial].Sender != requests {
			continue
		}
		if progress, err := p.Look(id); err != nil {
			p.refused(err, api.NotFound)
		} else if progress.Ended {
			show(results, progress.Seen)
		}
	}
	for _, t := range must(p.Transactions()) {
		lines = append(lines, fmt.Sprintf("transaction %s %s", t.Name, t.Outcome))
	}
	slices.Sort(lines)
	return lines
}

func (p *player) reboot() {
	_ = p.attempt("restart", p.restart) // if the store does not open, Run tries again
	clear(p.consumers)
	p.become(p.m.after((*model).crash))
}

// wait lets a tick pass. A failure comes before its leases have ended, or after.
func (p *player) wait() {
	_ = p.attempt("tick", func() error {
		time.Sleep(time.Until(p.began.Add(time.Duration(p.m.now) * tick)))
		return nil
	})
	p.become(p.m.after((*model).tick), p.m.after((*model).crash, (*model).tick))
}

// drain takes every item that is left to its end, after which the store must be empty.
func (p *player) drain() {
	for name := range p.m.transactions {
		p.decide(name)
	}
	for name := range p.m.queues {
		p.pause(name, false)
	}
	for round := 0; len(p.m.items) > 0; round++ {
		if round > 50 {
			p.t.Fatalf("these are stuck: %q", p.m.view())
		}
		for name := range p.m.queues {
			p.receive(name, 10)
		}
		p.claimFrom("a")
		p.claimFrom("b")
		for _, it := range p.m.items {
			switch {
			case it.state == "leased" && it.queue == requests:
				p.finish(it)
			case it.state == "leased":
				p.ack(it)
			case it.state == "dead":
				p.purge(it.queue, true)
			}
		}
		p.wait()
	}
	pass(time.Minute) // the keys
	p.expect(p.m)
	p.drained()
}
