// Package wiretest plays the broker's end of a link, for the tests of the libraries.
package wiretest

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/mrb-broker/mrb/internal/wire"
)

// Listen accepts links on a loopback port, and gives each one's frames to handle.
func Listen(handle func(*wire.Conn, *wire.Frame)) (port int, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		socket, in, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, _ = io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\n\r\n") // if it fails, so does Serve
		conn := wire.NewConn(socket, in, wire.DefaultTimeout)
		_ = conn.Serve(func(f *wire.Frame) error { // the test judges the other end
			handle(conn, f)
			return nil
		})
	}))
	return server.Listener.Addr().(*net.TCPAddr).Port, server.Close
}
