package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
)

const roleGroups = `
[CLIENT_GROUP subscribers]
Users = ann, keeper
CanSubscribe = *
[CLIENT_GROUP senders]
Users = bob
CanPublish = *
CanDeliver = *
CanCall = app
CanServe = app
`

// memberRule is the members that may begin an operation. Each must have one.
func memberRule(t *testing.T, call string) string {
	const subscribers, all = "ann keeper", "ann keeper bob"
	for _, rule := range [][2]string{
		{`^GET /(healthz|readyz|openapi.json)$`, all + " eve anonymous"},
		{`^(GET /api/(queue|log)|\w+ /api/requests/9)$`, all + " eve"},
		{`^(\w+ /(api/|metrics|messages/applications/)|broker$|tunnel$)`, ""},
		{`^(POST /messages/(topics|queues)/none|engine)$`, "bob"},
		{`^PUT /messages/queues/`, subscribers},
		{`^\w+ /messages/(queues|transactions)`, all}, // each finds only its own
	} {
		if regexp.MustCompile(rule[0]).MatchString(call) {
			return rule[1]
		}
	}
	t.Fatalf("%s has no rule for members", call)
	return ""
}

func isRefusal(status int) bool { return status == 401 || status == 403 }

// TestEveryOperationIsInTheAccessTable holds guardedCalls to the broker's routes.
func TestEveryRoleAtEveryOperation(t *testing.T) {
	t.Parallel()
	b, token := startWithToken(t, roleGroups)
	for role, authorization := range map[string]string{
		"supervisor": wire.Basic("supervisor", "s3cret"), "query": wire.Basic("query", "qu3ry"), "keeper": token[1], "anonymous": "",
		"ann": loginOf("ann")[1], "bob": loginOf("bob")[1], "eve": loginOf("eve")[1],
	} {
		header := "Authorization: " + authorization
		link, stream := dialRaw(t, "", b.address(), linkHead("requester", header)), uint64(0)
		link.begin("GET")
		for right, calls := range guardedCalls {
			for _, call := range calls {
				allowed := role == "supervisor" || role == "query" && right != "H" && right != "C" || slices.Contains(strings.Fields(memberRule(t, call)), role)
				method, path, _ := strings.Cut(call, " ")
				judge := func(over string, status int) {
					if isRefusal(status) == allowed || status >= 500 || !allowed && (status == 401) != (role == "anonymous" || role+call == "keeperengine") {
						t.Errorf("%s as %s %s got %d", call, role, over, status)
					}
				}
				overHTTP := func(address, head string) int {
					c := dialRaw(t, "", address, head)
					defer c.Close()
					r, _ := c.begin(method)
					return r.status
				}
				if path == "" {
					judge("in an upgrade", overHTTP(b.insideAddress(), linkHead(call, header)))
					continue
				}
				judge("inside", overHTTP(b.insideAddress(), requestHead(call, header)))
				if strings.HasPrefix(path, "/messages/") {
					stream++
					judge("outside", overHTTP(b.address(), requestHead(call, header)))
					judge("on a link", link.operate(stream, method, path))
				}
			}
		}
	}
}

// anyFrame reads the next frame, and the error in it if it has one.
func (c *rawConn) anyFrame() (kind byte, payload []byte, refusal api.Error) {
	c.t.Helper()
	prefix := make([]byte, 14)
	_, err := io.ReadFull(c.in, prefix)
	check(c.t, err)
	payload = make([]byte, binary.BigEndian.Uint32(prefix))
	_, err = io.ReadFull(c.in, payload)
	if check(c.t, err); prefix[4] == frameError {
		check(c.t, json.Unmarshal(payload, &refusal))
	}
	return prefix[4], payload, refusal
}

// operate sends an operation on a requester's link, and returns its status.
func (c *rawConn) operate(stream uint64, method, path string) int {
	c.t.Helper()
	c.say(frameOf(frameRequest, endFlag, stream, string(make([]byte, 8))+textField("")+textField(method)+textField(path)+textField("")))
	kind, payload, refusal := c.anyFrame()
	if kind == frameError {
		return refusal.Status
	}
	return int(binary.BigEndian.Uint16(payload))
}

// Not even the supervisor gets anything by a frame of another role's, or by one that has no meaning yet.
func TestEveryFrameOnEveryLink(t *testing.T) {
	t.Parallel()
	const frameLoad = frameContextEnd + 1
	b := startSecured(t, roleGroups)
	supervisor := wire.Basic("supervisor", "s3cret")
	for _, link := range []struct {
		role, address string
		takes         []byte
		callers       []string
	}{
		{"requester", b.address(), []byte{frameRequest, frameData, frameCredit, frameCancel, frameError}, []string{"", loginOf("bob")[1], supervisor}},
		{"engine", b.insideAddress(), []byte{frameRegister, frameError}, []string{loginOf("bob")[1], supervisor}},
		{"broker", b.insideAddress(), []byte{frameLoad, frameError}, []string{supervisor}},
	} {
		for _, caller := range link.callers {
			for kind := range byte(32) {
				if slices.Contains(link.takes, kind) {
					continue
				}
				c := dialRaw(t, "", link.address, linkHead(link.role, "Authorization: "+caller))
				c.begin("GET")
				c.say(frameOf(kind, 0, 0, `{"application": "app", "threads": 1}`))
				_, _, refusal := c.anyFrame()
				equal(t, fmt.Sprintf("frame %d from a %s", kind, link.role), refusal.Code, api.LinkError)
				c.Close()
			}
		}
	}
	equal(t, "engines", len(b.engines("")), 0)
}
