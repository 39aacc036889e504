package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/internal/wire"
)

// secured begins the configuration of a broker with users. Groups follow it.
const secured = "PasswordSupervisor = s3cret\nPasswordQuery = qu3ry\nLog = broker.log F R\n[LOGIN]\nUsersFile = users\n[AUDIT]\nFile = audit.log\nBuffer = 1\n"

func passwordOf(user string) string { return "the-word-of-" + user }

// loginOf is the header of a user with the right password.
func loginOf(user string) []string {
	return []string{"Authorization", wire.Basic(user, passwordOf(user))}
}

func (b *broker) setUsers(users ...string) {
	var file strings.Builder
	for _, user := range users {
		hash, err := bcrypt.GenerateFromPassword([]byte(passwordOf(user)), bcrypt.MinCost)
		check(b.t, err)
		fmt.Fprintf(&file, "%s:%s\n", user, hash)
	}
	b.write("users", file.String())
}

// startSecured runs a broker with the users ann, bob and eve.
func startSecured(t *testing.T, config string) *broker {
	t.Helper()
	b := prepare(t, secured+config)
	b.setUsers("ann", "bob", "eve")
	b.start()
	return b
}

// as calls BrokerPort as a user. call is a method and a path, which is under /messages unless it begins with a slash.
func (b *broker) as(user, call, body string, header ...string) reply {
	b.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	if path[0] != '/' {
		path = "/messages/" + path
	}
	return b.do(method, b.outside(path), body, append(loginOf(user), header...)...)
}

func (b *broker) clientOf(user string) *client.Client {
	b.t.Helper()
	return b.goClient(client.Options{User: user, Password: passwordOf(user)})
}

// takenBy receives what a queue has, and returns the bodies.
func (b *broker) takenBy(user, queue string) (bodies string) {
	b.t.Helper()
	for _, m := range decode[api.Page[api.Message]](b.t, b.as(user, "POST queues/"+queue+"/receive?max=100", "")).Items {
		bodies += string(m.Bytes()) + ";"
	}
	return bodies
}

func (r reply) denied(t *testing.T, why string) {
	t.Helper()
	contains(t, r.fails(t, api.AccessDenied, api.NeverStarted).Detail, why)
}

// trail returns the audit log, with "category|action|target|user|outcome" on each line.
func (b *broker) trail() (text string) {
	for line := range strings.Lines(b.read("audit.log")) {
		var r struct{ Category, Action, Target, User, Outcome string }
		if json.Unmarshal([]byte(line), &r) != nil && strings.HasSuffix(line, "\n") {
			b.t.Fatalf("the audit log has the line %q", line)
		}
		text += strings.Join([]string{r.Category, r.Action, r.Target, r.User, r.Outcome}, "|") + "\n"
	}
	return text
}

// tokenKeeper is an application whose engine leaves its environment and its token in files.
const tokenKeeper = "\n[APPLICATIONS_LIST]\nkeeper = sh keeper.sh,,,,1\n"

const keeperScript = "env > keeper.env\nprintf %s \"$MRB_TOKEN\" > keeper.token\nexec mrb engine --echo\n"

// startWithToken is startSecured with a spawned engine of "keeper", and returns the header of that.
func startWithToken(t *testing.T, config string) (*broker, []string) {
	t.Helper()
	b := prepare(t, secured+config+tokenKeeper)
	b.setUsers("ann", "bob", "eve")
	b.write("keeper.sh", keeperScript)
	b.start()
	b.ready("keeper", 1)
	return b, []string{"Authorization", "Bearer " + b.read("keeper.token")}
}
