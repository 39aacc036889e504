// Package wire is the link: its frames, its HTTP upgrade, and a connection that
// batches writes. docs/link.md describes the protocol.
package wire

import (
	"encoding/binary"
	"encoding/json"

	"github.com/mrb-broker/mrb/api"
)

// Limits of a frame.
const (
	MaxHead    = 32 << 10 // all of a request or reply but its body
	MaxChunk   = 64 << 10 // body bytes in one frame
	MaxPayload = MaxHead + MaxChunk

	// MaxReplyHeader leaves room in MaxHead for the headers that brokers add.
	MaxReplyHeader = 30 << 10
)

// prefixSize covers a frame's length (4), type (1), flags (1) and stream (8).
const prefixSize = 14

const flagEnd = 1

// Type says what a frame holds.
type Type uint8

// The types of frame.
const (
	TypeRequest    Type = 1
	TypeReply      Type = 2
	TypeData       Type = 3
	TypeCredit     Type = 4
	TypeCancel     Type = 5
	TypeError      Type = 6
	TypeRegister   Type = 7
	TypeWelcome    Type = 8
	TypeAlive      Type = 9
	TypeDrain      Type = 10
	TypeTerminate  Type = 11
	TypeContextEnd Type = 12
	TypeLoad       Type = 13
)

// Frame is one received frame. Its payload is borrowed until the handler returns.
type Frame struct {
	Type    Type
	End     bool // the sender's last frame of this body
	Stream  uint64
	Payload []byte
}

// Request is the payload of TypeRequest.
type Request struct {
	Application []byte
	Method      []byte
	URI         []byte
	Header      api.Header
	Size        int64 // of the whole body; -1 if the requester does not know
	Body        []byte
}

// HeadSize is what the request counts against MaxHead.
func (r *Request) HeadSize() int {
	return 8 + 4*2 + len(r.Application) + len(r.Method) + len(r.URI) + len(r.Header)
}

// Reply is the payload of TypeReply.
type Reply struct {
	Status int
	Header api.Header
	Body   []byte
}

// Register is the payload of TypeRegister.
type Register struct {
	Application string `json:"application,omitempty"`
	Threads     int    `json:"threads"`
	MaxThreads  int    `json:"max_threads,omitempty"`
	Priority    int    `json:"priority,omitempty"`
	Host        string `json:"host,omitempty"`
	PID         int    `json:"pid,omitempty"`

	// A loader describes the engine that it lends.
	Kind   string `json:"kind,omitempty"`
	Engine uint64 `json:"engine,omitempty"`
}

// Welcome is the payload of TypeWelcome.
type Welcome struct {
	Engine  uint64 `json:"engine"`
	AliveMS int64  `json:"alive_ms"`
}

// Terminate is the payload of TypeTerminate.
type Terminate struct {
	GraceMS int64 `json:"grace_ms"`
}

// Load is the payload of TypeLoad.
type Load struct {
	Application string `json:"application"`
	Broker      string `json:"broker"`
}

// Malformed returns the error that ends a link whose peer broke the protocol.
func Malformed(format string, args ...any) error {
	return api.Interrupted(api.LinkError, format, args...)
}

// Unexpected returns the error for a frame that the peer may not send now.
func (f *Frame) Unexpected() error {
	return Malformed("a frame of type %d is not expected here; see the link protocol", f.Type)
}

// fields reads a payload from its start, and remembers whether it ran out.
type fields struct {
	rest  []byte
	short bool
}

func (r *fields) take(n int) []byte {
	if n > len(r.rest) {
		r.short = true
		return make([]byte, n)
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *fields) uint16() int  { return int(binary.BigEndian.Uint16(r.take(2))) }
func (r *fields) text() []byte { return r.take(r.uint16()) }

// body returns what is left of f's payload.
func (r *fields) body(f *Frame) ([]byte, error) {
	switch {
	case r.short:
		return nil, Malformed("a frame of type %d ends inside one of its fields", f.Type)
	case len(r.rest) > MaxChunk || len(f.Payload)-len(r.rest) > MaxHead:
		return nil, Malformed("a frame may hold %d bytes of head and %d of body", MaxHead, MaxChunk)
	}
	return r.rest, nil
}

// Request decodes the payload into r, which borrows from it.
func (f *Frame) Request(r *Request) (err error) {
	in := fields{rest: f.Payload}
	r.Size = int64(binary.BigEndian.Uint64(in.take(8)))
	r.Application, r.Method, r.URI, r.Header = in.text(), in.text(), in.text(), in.text()
	r.Body, err = in.body(f)
	return err
}

// Reply decodes the payload into r, which borrows from it.
func (f *Frame) Reply(r *Reply) (err error) {
	in := fields{rest: f.Payload}
	r.Status, r.Header = in.uint16(), in.text()
	r.Body, err = in.body(f)
	return err
}

// Data decodes the payload of TypeData.
func (f *Frame) Data() ([]byte, error) {
	in := fields{rest: f.Payload}
	return in.body(f)
}

// Credit decodes the payload of TypeCredit.
func (f *Frame) Credit() (int, error) {
	if len(f.Payload) != 4 {
		return 0, Malformed("a credit frame holds 4 bytes, not %d", len(f.Payload))
	}
	return int(binary.BigEndian.Uint32(f.Payload) & (1<<30 - 1)), nil
}

// JSON decodes the payload into v.
func (f *Frame) JSON(v any) error {
	if err := json.Unmarshal(f.Payload, v); err != nil {
		return Malformed("a frame of type %d holds invalid JSON: %v", f.Type, err)
	}
	return nil
}
