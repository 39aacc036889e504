package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/coder/websocket"
	"github.com/valyala/fasthttp"
)

// serveRole makes this program one of the servers that the suites start: "ROLE ADDRESS".
func serveRole(ctx context.Context, args []string) error {
	role := map[string]func(address string) error{"echo": serveEcho, "websocket": serveWebSocket, "responder": serveResponder}[args[0]]
	if role == nil || len(args) != 2 {
		return fmt.Errorf("unexpected argument %q; choose suites with -only", args[0])
	}
	failed := make(chan error, 1)
	go func() { failed <- role(args[1]) }() // ends with the process
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// serveEcho answers with the request's body, and at /pid with its process id.
func serveEcho(address string) error {
	server := &fasthttp.Server{NoDefaultServerHeader: true, NoDefaultDate: true, Handler: func(c *fasthttp.RequestCtx) {
		if string(c.RequestURI()) == "/pid" {
			c.SetBodyString(strconv.Itoa(os.Getpid()))
		} else {
			c.SetBody(c.PostBody())
		}
	}}
	return server.ListenAndServe(address)
}

// serveWebSocket sends each message back.
func serveWebSocket(address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // the requester has left
		for {
			kind, message, err := conn.Read(context.Background())
			if err != nil || conn.Write(context.Background(), kind, message) != nil {
				return
			}
		}
	}))
}

// startRole runs an HTTP server of this program, and returns its address.
func startRole(s *scope, role string, procs int) (string, error) {
	port := s.freePort()
	return s.serve(port, procs, "self", role, loopback(port))
}

// startServers runs the two echo servers that stand behind a proxy.
func startServers(s *scope, set settings) (addresses []string, err error) {
	for range engines {
		address, err := startRole(s, "echo", set[serverProcs])
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
