package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

// sendRaw sends text on a new connection, whose reads give up after patience.
func sendRaw(t *testing.T, address, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	check(t, err)
	return conn
}

func TestAmbiguousFramingIsRefused(t *testing.T) {
	t.Parallel()
	b := start(t, "[APPLICATIONS_LIST]\napp = testengine,,,,1")
	const chunks, next = "\r\n0\r\n\r\n", "GET /apps/app/?note=ran HTTP/1.1\r\nHost: h\r\n\r\n"
	for name, rest := range map[string]string{
		"length, then chunked":   "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n" + chunks,
		"chunked, then length":   "transfer-encoding: chunked\r\ncontent-length: 5\r\n" + chunks,
		"both, and Expect":       "Expect: 100-continue\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n" + chunks,
		"two lengths":            "Content-Length: 5\r\nContent-Length: 0\r\n" + chunks,
		"a list of lengths":      "Content-Length: 5, 5\r\n" + chunks,
		"a signed length":        "Content-Length: +5\r\n" + chunks,
		"a length that wraps":    "Content-Length: 18446744073709551621\r\n" + chunks,
		"chunked twice":          "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n" + chunks,
		"a list of codings":      "Transfer-Encoding: gzip, chunked\r\n" + chunks,
		"identity":               "Transfer-Encoding: identity\r\n\r\n",
		"space before the colon": "Transfer-Encoding : chunked\r\n" + chunks,
		"a folded coding":        "Transfer-Encoding:\r\n chunked\r\n" + chunks,
		"a folded line":          "Other: a\r\n\tContent-Length: 5\r\n\r\n",
		"a bare LF":              "Other: a\nContent-Length: 5\r\n" + chunks,
		"a bare LF at the end":   "Other: a\r\n\n",
		"a bare CR":              "Other: a\rContent-Length: 5\r\n" + chunks,
		"an odd chunk size":      "Transfer-Encoding: chunked\r\n\r\n0x1\r\na\r\n0\r\n\r\n",
		"a chunk that overruns":  "Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
		"a bare LF in a chunk":   "Transfer-Encoding: chunked\r\n\r\n1;x\na\r\n0\r\n\r\n",
	} {
		for port, line := range map[int]string{b.port: "POST /apps/app/?note=ran", b.port + 1: "GET /healthz"} {
			in := bufio.NewReader(sendRaw(t, fmt.Sprint("127.0.0.1:", port), line+" HTTP/1.1\r\nHost: h\r\n"+rest+next))
			resp, err := http.ReadResponse(in, nil)
			check(t, err)
			check(t, resp.Body.Close())
			if resp.StatusCode != http.StatusBadRequest || !resp.Close {
				t.Errorf("%s, %s: got %s, closing: %v", name, line, resp.Status, resp.Close)
			} else if more, err := io.ReadAll(in); err != nil || strings.Contains(string(more), "HTTP/1.1 4") || strings.Contains(string(more), "200 OK") {
				t.Errorf("%s, %s: then came %q, %v", name, line, more, err)
			}
		}
	}
	equal(t, "requests that ran", b.read("ran"), "")
}

func TestUploadsThatStallAreEnded(t *testing.T) {
	t.Parallel()
	b := start(t, "CommTimeout = 1s\n[APPLICATIONS_LIST]\napp = testengine,,,,1")
	for _, rest := range []string{"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "Content-Length: 9000000\r\n\r\n" + strings.Repeat("a", 1<<20)} {
		reply, err := io.ReadAll(sendRaw(t, b.address(), "POST /apps/app/ HTTP/1.1\r\nHost: h\r\n"+rest))
		check(t, err)
		contains(t, string(reply), "400 Bad Request", "broke off")
	}

	link, err := wire.Dialer{Address: b.address(), Role: wire.RoleRequester, Timeout: patience}.Dial(t.Context())
	check(t, err)
	defer time.AfterFunc(patience, func() { link.Abort(io.ErrNoProgress) }).Stop()
	link.SendRequest(1, &wire.Request{Application: []byte("app"), Method: []byte("POST"), URI: []byte("/"), Size: 2, Body: []byte("a")}, false)
	var refusal api.Error
	_ = link.Serve(func(f *wire.Frame) error { // it ends with the first frame
		check(t, f.JSON(&refusal))
		return io.EOF
	})
	contains(t, refusal.Detail, "CommTimeout")
	b.spoolEmpties()
}
