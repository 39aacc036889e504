package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"

	"github.com/nats-io/nats.go"
)

const (
	natsProcs       = "nats-server's GOMAXPROCS"
	responderProcs  = "responders' GOMAXPROCS"
	natsConnections = "connections"
	pidSubject      = "pid."
)

func natsKnobs(more ...knob) []knob {
	return append([]knob{threads(natsProcs), threads(callerProcs), {natsConnections, []int{1, 4}}}, more...)
}

// startNATS runs nats-server, and returns its address and the callers' connections.
func startNATS(s *scope, set settings, config string, options ...nats.Option) (address string, conns []*nats.Conn, err error) {
	port := s.freePort()
	address, err = s.serve(port, set[natsProcs], "nats-server", "-c", s.write("nats.conf", "listen: %q\n%s\n", loopback(port), config))
	if err != nil {
		return "", nil, err
	}
	for range set[natsConnections] {
		conn, err := nats.Connect(address, append(options, nats.NoReconnect())...)
		if err != nil {
			return "", nil, err
		}
		s.atEnd(conn.Close)
		conns = append(conns, conn)
	}
	return address, conns, nil
}

// natsRequestReply calls a queue group of two responder processes.
func natsRequestReply() *side {
	return natsRequestReplyWith("NATS request-reply", func(*scope) (string, []nats.Option) { return "", nil })
}

// natsRequestReplyWith takes the server's configuration, and the callers' options, from prepare.
func natsRequestReplyWith(name string, prepare func(*scope) (string, []nats.Option)) *side {
	return &side{name: name, knobs: natsKnobs(threads(responderProcs)), run: func(s *scope, w work, set settings) (result, error) {
		config, options := prepare(s)
		address, conns, err := startNATS(s, set, config, options...)
		for n := 0; n < engines && err == nil; n++ {
			err = startResponder(s, set, address, conns[0])
		}
		if err != nil {
			return result{}, err
		}
		body := w.body()
		return closedLoop(s, w, set, func(n int) (func() error, error) {
			return func() error {
				// The cheapest call: it has no timer, and ends when the connection is closed.
				reply, err := conns[n%len(conns)].RequestWithContext(context.Background(), application, body)
				if err != nil {
					return err
				}
				return w.checkEcho(http.StatusOK, len(reply.Data))
			}, nil
		})
	}}
}

// startResponder returns when the responder is in the queue group.
func startResponder(s *scope, set settings, address string, conn *nats.Conn) error {
	p, err := s.start(set[responderProcs], "self", "responder", address)
	if err != nil {
		return err
	}
	return s.await("a responder", func() error {
		_, err := conn.Request(pidSubject+strconv.Itoa(p.pid), nil, patience)
		return err
	})
}

// serveResponder echoes in the queue group. Its second subscription shows that the first is in force.
func serveResponder(address string) error {
	closed := make(chan struct{})
	conn, err := nats.Connect(address, nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) }))
	if err != nil {
		return err
	}
	for _, subject := range []string{application, pidSubject + strconv.Itoa(os.Getpid())} {
		// A reply that is not sent is missed by its caller, which invalidates the run.
		if _, err := conn.QueueSubscribe(subject, "responders", func(m *nats.Msg) { _ = m.Respond(m.Data) }); err != nil {
			return err
		}
	}
	<-closed
	return fmt.Errorf("lost nats-server: %w", conn.LastError())
}
