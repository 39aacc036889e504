package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
	"unicode"
	"unicode/utf16"
)

// A Category is a kind of record, which [AUDIT] Categories turns on or off.
type Category string

// The categories.
const (
	Connections Category = "connections"
	Logins      Category = "logins"   // failures and denials too
	Broker      Category = "broker"   // start, stop, reload, backup
	Engines     Category = "engines"  // controls of engines and applications, registrations by hand, loans
	Requests    Category = "requests" // clear, prioritise, close a context
	Queues      Category = "queues"   // declare, delete, pause, purge, replay, decide a transaction
	Messages    Category = "messages" // LogPublish and LogAcknowledge
	Usage       Category = "usage"
)

// Denied is the Outcome of an operation that the caller had no right to.
const Denied = "denied"

// A Record says who did what, and from where. Any field may hold a user's text.
type Record struct {
	Category      Category `json:"category"`
	Action        string   `json:"action"`
	Target        string   `json:"target,omitempty"`
	User          string   `json:"user,omitempty"`
	Authenticator string   `json:"authenticator,omitempty"`
	Address       string   `json:"address,omitempty"`
	Groups        []string `json:"groups,omitempty"`
	Outcome       string   `json:"outcome,omitempty"` // "", Denied or "failed: ..."
	Detail        string   `json:"detail,omitempty"`
}

// refusal is true of the records that a stranger can cause at will.
func (r *Record) refusal() bool {
	return r.Outcome == Denied || r.Outcome != "" && (r.Category == Logins || r.Category == Connections)
}

const (
	timeLayout   = "2006-01-02T15:04:05.000Z"
	longestField = 1024
)

// An entry is a line of the file.
type entry struct {
	Time string `json:"time"`
	Record
	Count int `json:"count,omitempty"` // of the records that this one stands for
	*counts
}

// line gives the entry as one line of JSON that is safe to show on a terminal.
func (e entry) line() []byte {
	e.Time = time.Now().UTC().Format(timeLayout)
	for _, field := range []*string{&e.Action, &e.Target, &e.User, &e.Authenticator, &e.Address, &e.Outcome, &e.Detail} {
		if len(*field) > longestField {
			*field = (*field)[:longestField] + "..."
		}
	}
	text, _ := json.Marshal(e) // strings and numbers cannot fail
	if !bytes.ContainsFunc(text, unprintable) {
		return append(text, '\n')
	}
	var escaped []byte
	for _, r := range string(text) {
		if !unprintable(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return append(escaped, '\n')
}

// unprintable covers what JSON may leave raw: DEL, the C1 controls and the marks that reorder text.
func unprintable(r rune) bool { return !unicode.IsPrint(r) }
