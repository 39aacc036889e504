package main

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	syncAlways  = "sync_interval: always"
	syncDefault = ""

	jetStreamConfig = "max_payload: 16MB\nmax_pending: 256MB\njetstream {\nstore_dir: store\n%s\n}"
)

// jetStream publishes to one stream on file, with a durable consumer for each queue that is
// consumed or fanned out to. The stream has the default retention, so it never has to delete.
func jetStream(name, sync string, f flow) *side {
	return &side{name: name, knobs: natsKnobs(), run: func(s *scope, w work, set settings) (result, error) {
		address, conns, err := startNATS(s, set, fmt.Sprintf(jetStreamConfig, sync))
		if err != nil {
			return result{}, err
		}
		consumer, err := declareStream(s, address, f)
		if err != nil {
			return result{}, err
		}
		body := w.body()
		r, err := closedLoop(s, w, set, func(n int) (func() error, error) {
			js, err := jetstream.New(conns[n%len(conns)], jetstream.WithDefaultTimeout(patience))
			return func() error {
				_, err := js.Publish(s.ctx, topic, body)
				return err
			}, err
		})
		if err != nil || !f.consumed {
			return r, err
		}
		return untilAcknowledged(s, consumer, r)
	}}
}

// declareStream returns the last consumer, which is at work on a connection of its own if the flow is consumed.
func declareStream(s *scope, address string, f flow) (consumer jetstream.Consumer, err error) {
	conn, err := nats.Connect(address, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	s.atEnd(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(s.ctx, jetstream.StreamConfig{Name: topic, Subjects: []string{topic}, Storage: jetstream.FileStorage})
	if err != nil || f.queues == 1 && !f.consumed {
		return nil, err
	}
	for n := range f.queues {
		consumer, err = stream.CreateConsumer(s.ctx, jetstream.ConsumerConfig{Durable: queueName(n), AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1})
		if err != nil {
			return nil, err
		}
	}
	if f.consumed {
		// An acknowledgement that is not sent is missed by untilAcknowledged.
		consuming, err := consumer.Consume(func(m jetstream.Msg) { _ = m.Ack() })
		if err != nil {
			return nil, err
		}
		s.atEnd(consuming.Stop)
	}
	return consumer, nil
}

// untilAcknowledged stretches the run until the server has the last acknowledgement.
func untilAcknowledged(s *scope, consumer jetstream.Consumer, r result) (result, error) {
	published := time.Now()
	err := s.await("the consumer", func() error {
		info, err := consumer.Info(s.ctx)
		if err == nil && int(info.AckFloor.Stream) < r.Completed {
			err = fmt.Errorf("%d of %d messages are acknowledged", info.AckFloor.Stream, r.Completed)
		}
		return err
	})
	r.Rate = float64(r.Completed) / (float64(r.Completed)/r.Rate + time.Since(published).Seconds())
	return r, err
}
