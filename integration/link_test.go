package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
	"github.com/mrb-broker/mrb/internal/need"
)

// These tests speak the link from docs/link.md alone, without package wire.

const (
	frameRequest = iota + 1
	frameReply
	frameData
	frameCredit
	frameCancel
	frameError
	frameRegister
	frameWelcome
	frameAlive
	frameDrain
	frameTerminate
	frameContextEnd
)

const endFlag = 1

func frameOf(kind, flags byte, stream uint64, payload string) string {
	b := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), kind, flags)
	return string(binary.BigEndian.AppendUint64(b, stream)) + payload
}

func textField(s string) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(len(s)))) + s
}

func requestPayload(size int64, method, uri, header, body string) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(size))) + textField("app") + textField(method) + textField(uri) + textField(header) + body
}

func replyPayload(status uint16, header, body string) string {
	return string(binary.BigEndian.AppendUint16(nil, status)) + textField(header) + body
}

func linkHead(role string, header ...string) string {
	return requestHead("GET /link", append(header, "Connection: Upgrade", "Upgrade: mrb/1", "Mrb-Role: "+role)...)
}

func (b *broker) insideAddress() string { return strings.TrimPrefix(b.inside(""), "http://") }

func rawLink(t *testing.T, address, role string) *rawConn {
	t.Helper()
	c := dialRaw(t, "", address, linkHead(role))
	r, _ := c.begin("GET")
	equal(t, "the upgrade", r.status, http.StatusSwitchingProtocols)
	return c
}

// rawEngine registers an engine of one thread.
func (b *broker) rawEngine(application string) *rawConn {
	b.t.Helper()
	c := rawLink(b.t, b.insideAddress(), "engine")
	c.say(frameOf(frameRegister, 0, 0, fmt.Sprintf(`{"application": %q, "threads": 1}`, application)))
	_, _, welcome := c.frame(frameWelcome)
	contains(b.t, welcome, `"alive_ms":60000`)
	return c
}

// frame reads the next frame, which must be of this kind.
func (c *rawConn) frame(kind byte) (stream uint64, end bool, payload string) {
	c.t.Helper()
	var prefix [14]byte
	_, err := io.ReadFull(c.in, prefix[:])
	check(c.t, err)
	p := make([]byte, binary.BigEndian.Uint32(prefix[:]))
	_, err = io.ReadFull(c.in, p)
	check(c.t, err)
	equal(c.t, fmt.Sprintf("the type of the frame %.200q", p), prefix[4], kind)
	return binary.BigEndian.Uint64(prefix[6:]), prefix[5]&endFlag != 0, string(p)
}

// failsWith reads an error frame. One on stream 0 must be the link's last.
func (c *rawConn) failsWith(stream uint64, code api.Code) {
	c.t.Helper()
	got, _, payload := c.frame(frameError)
	var e api.Error
	check(c.t, json.Unmarshal([]byte(payload), &e))
	equal(c.t, payload, fmt.Sprint(got, e.Code), fmt.Sprint(stream, code))
	if stream == 0 {
		_, err := c.in.ReadByte()
		equal(c.t, "the link has ended", err != nil, true)
	}
}

func TestEngineAndRequesterWrittenFromTheManual(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	e, r := b.rawEngine("app"), rawLink(t, b.address(), "requester")

	r.say(frameOf(frameRequest, 0, 7, requestPayload(-1, "PUT", "/p?q", "Mrb-Context: new\r\n", "he")) + frameOf(frameData, endFlag, 7, "llo"))
	id, end, request := e.frame(frameRequest)
	equal(t, "a small body comes whole", end && strings.HasSuffix(request, "\r\nhello"), true)
	contains(t, request, "\x05"+textField("")+textField("PUT")+textField("/p?q"), "X-Forwarded-For: 127.0.0.1\r\n")
	e.say(frameOf(frameReply, 0, id, replyPayload(201, "A: b\r\n", "wor")))
	stream, _, head := r.frame(frameReply)
	equal(t, "stream", stream, 7)
	contains(t, head, "\x00\xc9", "A: b\r\n", fmt.Sprintf("Mrb-Request-Id: %d\r\n", id), "\r\nwor")
	r.say(frameOf(frameCredit, 0, 7, "\x00\x00\x00\x03"))
	_, _, credit := e.frame(frameCredit)
	equal(t, "credit", credit, "\x00\x00\x00\x03")
	r.say(frameOf(frameCancel, 0, 7, ""))
	r.failsWith(7, api.RequesterGone)
	e.frame(frameCancel)
	b.queued("app", 0, 1)
	e.say(frameOf(frameError, 0, id, `{"detail": "cancelled"}`))
	_, _, context := e.frame(frameContextEnd)
	contains(t, head, "Mrb-Context: "+context+"\r\n")

	e.say(frameOf(frameAlive, 0, 0, ""))
	e.frame(frameAlive)
	e.say(frameOf(frameDrain, 0, 0, ""))
	e.frame(frameAlive)
	e.frame(frameTerminate)
}

func TestMalformedFramesEndOnlyTheRequestersLink(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	bystander := b.later("app/held")
	held := s.next("/held")
	waiting := frameOf(frameRequest, endFlag, 1, requestPayload(0, "GET", "/never", "", ""))
	for _, frames := range []string{
		"\xff\xff\xff\xff\x01\x00\x00\x00\x00\x00\x00\x00\x00\x01",
		frameOf(99, 0, 1, ""),
		frameOf(frameRegister, 0, 0, `{"application": "app", "threads": 1}`),
		frameOf(frameRequest, endFlag, 1, "short"),
		frameOf(frameRequest, endFlag, 0, requestPayload(0, "GET", "/", "", "")),
		frameOf(frameRequest, endFlag, 1, requestPayload(70000, "PUT", "/", "", noise(70000))),
		frameOf(frameCredit, 0, 1, "x"),
		waiting + waiting,
	} {
		c := rawLink(t, b.address(), "requester")
		c.say(frames)
		c.failsWith(0, api.LinkError)
	}

	c := rawLink(t, b.address(), "requester")
	for _, payload := range []string{
		requestPayload(0, "GET /x HTTP/1.1\r\n", "/", "", ""),
		requestPayload(0, "GET", "/a b", "", ""),
		requestPayload(0, "GET", "/", "no colon\r\n", ""),
		requestPayload(0, "GET", "/", "A: b\rC: d\r\n", ""),
		requestPayload(5, "PUT", "/", "", "four"),
		requestPayload(3, "PUT", "/", "", "four"),
	} {
		c.say(frameOf(frameRequest, endFlag, 1, payload))
		c.failsWith(1, api.BadRequest)
	}
	b.queued("app", 0, 1)
	held.release()
	receive(t, "the bystander's reply", bystander).ok(t)
	c.say(frameOf(frameRequest, endFlag, 1, requestPayload(0, "GET", "/free", "", "")))
	c.frame(frameReply)
}

func TestMalformedFramesEndOnlyTheEnginesLink(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.joinEngine(engine.Options{}, echoBody)
	for i, frames := range []func(id uint64) string{
		func(uint64) string { return "a stray print, and more of it" },
		func(id uint64) string { return frameOf(99, 0, id, "") },
		func(id uint64) string { return frameOf(frameReply, endFlag, id, "\x00") },
		func(id uint64) string { return frameOf(frameReply, endFlag, id+1, replyPayload(200, "", "")) },
		func(id uint64) string { return frameOf(frameData, endFlag, id, "before the reply") },
		func(id uint64) string { return frameOf(frameError, 0, id, "not JSON") },
	} {
		name := fmt.Sprint("bad", i)
		c, answer := b.rawEngine(name), b.later(name)
		id, _, _ := c.frame(frameRequest)
		c.say(frames(id))
		c.failsWith(0, api.LinkError)
		receive(t, "the error", answer).fails(t, api.EngineLost, api.Unknown)
		b.get("app").ok(t)
	}
}

func TestEngineThatOverrunsItsCredit(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	e, r := b.rawEngine("app"), rawLink(t, b.address(), "requester")
	r.say(frameOf(frameRequest, endFlag, 1, requestPayload(0, "GET", "/", "", "")))
	id, _, _ := e.frame(frameRequest)
	e.say(frameOf(frameReply, 0, id, replyPayload(200, "", "1")) + strings.Repeat(frameOf(frameData, 0, id, noise(64<<10)), 4))
	e.failsWith(0, api.LinkError)
	equal(t, "the request", b.lastLogged("app").Error.Code, api.EngineLost)
}

func TestInvalidReplyFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	e, r := b.rawEngine("app"), rawLink(t, b.address(), "requester")
	for _, payload := range []string{
		replyPayload(0, "", ""),
		replyPayload(101, "", ""),
		replyPayload(200, "A: b\x00\r\n", ""),
		replyPayload(200, "Content-Length: 5\r\n", "four"),
		replyPayload(200, "Content-Length: +4\r\n", "four"),
		replyPayload(200, strings.Repeat("a:b\n", 7500), ""), // it fits a frame only as it is written here
	} {
		r.say(frameOf(frameRequest, endFlag, 1, requestPayload(0, "GET", "/", "", "")))
		id, _, _ := e.frame(frameRequest)
		e.say(frameOf(frameReply, endFlag, id, payload))
		r.failsWith(1, api.EngineFailed)
	}
}

func TestLinkIsRefusedWithAReason(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.raw(linkHead("engine")).reply().fails(t, api.LinkError, api.NeverStarted)
	b.raw(strings.Replace(linkHead("requester"), "mrb/1", "mrb/2", 1)).reply().fails(t, api.LinkError, api.NeverStarted)
	dialRaw(t, "", b.insideAddress(), linkHead("requester")).reply().fails(t, api.LinkError, api.NeverStarted)
	dialRaw(t, "", b.insideAddress(), linkHead("engine", "Authorization: Bearer made-up")).reply().fails(t, api.Authentication, api.NeverStarted)
	for _, register := range []string{`{"threads": 1}`, `{"application": "app"}`, `{"application": "app", "threads": 1, "priority": 6}`} {
		c := rawLink(t, b.insideAddress(), "engine")
		c.say(frameOf(frameRegister, 0, 0, register))
		c.failsWith(0, api.BadRequest)
	}
}

func TestManualsPythonEngine(t *testing.T) {
	t.Parallel()
	need.Program(t, "python3")
	manual, err := os.ReadFile("../docs/writing-an-engine.md")
	check(t, err)
	_, code, _ := strings.Cut(string(manual), "```python\n")
	code, _, _ = strings.Cut(code, "```")
	b := prepare(t, "[APPLICATIONS_LIST]\napp = python3 engine.py,,,,1")
	b.write("engine.py", code)
	b.start()
	for _, size := range []int{0, 5, 1 << 20} {
		equal(t, "reply", b.post("app", noise(size)).ok(t).body, fmt.Sprintln(size, "bytes"))
	}
}
