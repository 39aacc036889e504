package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/flow"
)

// The Send methods never block, and do nothing on a closed Conn: the owner of
// Serve learns of that, and ends the calls in flight.

// begin locks c and returns its pending bytes with the start of a frame.
func (c *Conn) begin(t Type, stream uint64, end bool) []byte {
	var flags byte
	if end {
		flags = flagEnd
	}
	c.mu.Lock()
	return binary.BigEndian.AppendUint64(append(c.pending, 0, 0, 0, 0, byte(t), flags), stream)
}

// commit takes back what begin returned, with the payload added, and unlocks c.
func (c *Conn) commit(b []byte) {
	start := len(c.pending)
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-prefixSize))
	if c.cause == nil {
		c.pending = b
	}
	c.mu.Unlock()
	if start == 0 {
		c.wakeWriter()
	}
}

func appendText(b, text []byte) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

// Send sends a frame with a payload of plain bytes, or with none.
func (c *Conn) Send(t Type, stream uint64, payload []byte) {
	c.commit(append(c.begin(t, stream, false), payload...))
}

// SendJSON sends a frame whose payload is v.
func (c *Conn) SendJSON(t Type, stream uint64, v any) {
	payload, _ := json.Marshal(v) // our payloads are strings and numbers, which cannot fail
	c.Send(t, stream, payload)
}

// SendError ends a stream with err.
func (c *Conn) SendError(stream uint64, err *api.Error) {
	short := *err
	short.Detail = short.Detail[:min(len(short.Detail), MaxHead/8)]
	c.SendJSON(TypeError, stream, &short)
}

// SendRequest starts a stream. The caller keeps r within MaxHead and MaxChunk.
func (c *Conn) SendRequest(stream uint64, r *Request, end bool) {
	b := binary.BigEndian.AppendUint64(c.begin(TypeRequest, stream, end), uint64(r.Size))
	b = appendText(appendText(appendText(appendText(b, r.Application), r.Method), r.URI), r.Header)
	c.commit(append(b, r.Body...))
}

// SendReply starts a reply. The caller keeps r within MaxHead and MaxChunk.
func (c *Conn) SendReply(stream uint64, r *Reply, end bool) {
	b := binary.BigEndian.AppendUint16(c.begin(TypeReply, stream, end), uint16(r.Status))
	c.commit(append(appendText(b, r.Header), r.Body...))
}

// SendData sends up to MaxChunk bytes of a body.
func (c *Conn) SendData(stream uint64, p []byte, end bool) {
	c.commit(append(c.begin(TypeData, stream, end), p...))
}

// SendCredit lets the peer send n more bytes of a body.
func (c *Conn) SendCredit(stream uint64, n int) {
	c.commit(binary.BigEndian.AppendUint32(c.begin(TypeCredit, stream, false), uint32(n)))
}

// Outbox writes a body as data frames. Write waits for credit and for room.
type Outbox struct {
	Conn   *Conn
	Stream uint64
	Window *flow.Window
}

func (o Outbox) Write(p []byte) (int, error) {
	return o.Window.Spend(p, MaxChunk, func(part []byte) {
		o.Conn.WaitRoom()
		o.Conn.SendData(o.Stream, part, false)
	})
}

// SendAll sends all of r, and then the body's end.
func (o Outbox) SendAll(r io.Reader) error {
	if _, err := io.Copy(o, r); err != nil {
		return err
	}
	o.Conn.SendData(o.Stream, nil, true)
	return nil
}

// ErrClosed is what Serve returns when the peer has closed the link.
var ErrClosed = errors.New("the link was closed")
