package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// The bounds of the messages that are published and not yet acknowledged.
const (
	backlogMessages = 2048
	backlogBytes    = 64 << 20
)

func (c *cli) benchPublishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish --target TOPIC",
		Short: "Measure publishing over one link",
		Long: `Measure publishing over one link; each caller waits until its message is on disk.
A queue must subscribe to the topic, and keeps the messages. With --receive they
are also consumed and acknowledged, and the rate counts those.`,
		Example: `  mrb queue declare bench --topic bench
  mrb bench publish --target bench --receive bench --concurrency 256
  mrb bench publish --target bench --count 1000000 --size 1024`,
	}
	queue := cmd.Flags().String("receive", "", "also consume and acknowledge from `QUEUE`, which must be empty and have no other consumer")
	dial := func(ctx context.Context) (*client.Client, error) { return c.dialControl(ctx, api.UserSupervisor) }
	return c.benchAction(cmd, "the `TOPIC`", dial, func(b *bench, link *client.Client, topic string, body []byte) error {
		m := &client.Message{Topic: topic, Body: body}
		b.once = func() error {
			p, err := link.Publish(context.Background(), m)
			if err == nil && p.Queues == 0 {
				return fmt.Errorf("no queue takes the topic %s, so nothing is stored; declare one with 'mrb queue declare'", topic)
			}
			return err
		}
		if *queue == "" {
			return nil
		}
		return consumeBehind(b, link.Queue(*queue), max(len(b.callers), min(backlogMessages, backlogBytes/max(len(body), 1))))
	})
}

// pipeline acknowledges what a bench publishes, and holds the publishers back.
type pipeline struct {
	consumer     *client.Consumer
	backlog      chan struct{} // a token for each message that is not yet acknowledged
	acknowledged atomic.Uint64
	progress     chan struct{}   // acknowledged has risen
	life         context.Context // ends with the first failure to receive
	end          context.CancelCauseFunc
	receivers    sync.WaitGroup
}

// consumeBehind makes b count its messages when they are acknowledged.
func consumeBehind(b *bench, q client.Queue, backlog int) error {
	// The bench throws away what it receives, so the queue must hold nobody's work.
	state, err := q.Show(context.Background())
	if err != nil {
		return err
	}
	if held := state.Ready + state.Delayed + state.Leased + state.Prepared; held > 0 || state.Consumers > 0 {
		return fmt.Errorf("the queue %s has %s and %s; --receive needs one with neither", state.Name, plural(held, "message"), plural(state.Consumers, "consumer"))
	}
	p := &pipeline{backlog: make(chan struct{}, backlog), progress: make(chan struct{}, 1)}
	if p.consumer, err = q.Consume(context.Background(), client.ConsumeOptions{Window: min(backlog, backlogMessages/2)}); err != nil {
		return err
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	for range 2 { // one gathers while the other waits for its acknowledgement
		p.receivers.Go(func() { p.end(p.receive()) })
	}
	publish := b.once
	b.once = func() error {
		err := p.enter()
		if err != nil {
			b.end.Store(0)
		} else if err = publish(); err != nil {
			p.leave(1)
		}
		return err
	}
	b.drain = p.drain
	return nil
}

func (p *pipeline) enter() error {
	select {
	case p.backlog <- struct{}{}:
		return nil
	case <-p.life.Done():
		return context.Cause(p.life)
	}
}

// leave does not wait for a token, since a message may be another publisher's.
func (p *pipeline) leave(messages int) {
	for range messages {
		select {
		case <-p.backlog:
		default:
		}
	}
}

func (p *pipeline) receive() error {
	for {
		batch, err := p.consumer.NextBatch(p.life, unlimited)
		if err == nil {
			err = p.consumer.Ack(p.life, batch...)
		}
		if err != nil {
			return err
		}
		p.acknowledged.Add(uint64(len(batch)))
		select {
		case p.progress <- struct{}{}:
		default:
		}
		p.leave(len(batch))
	}
}

// drain waits until so many messages are acknowledged.
func (p *pipeline) drain(published uint64) (acknowledged uint64, err error) {
	for p.acknowledged.Load() < published && err == nil {
		select {
		case <-p.progress:
		case <-p.life.Done():
			err = context.Cause(p.life)
		}
	}
	p.end(nil)
	p.receivers.Wait()
	return min(p.acknowledged.Load(), published), errors.Join(err, p.consumer.Close())
}
