package call

import (
	"bytes"
	"slices"

	"github.com/mrb-broker/mrb/api"
)

// Field is a header that the broker reads, replaces or drops.
type Field uint8

// The fields. Every header without a name here is Other, and passes untouched.
const (
	Other    Field = iota
	HopByHop       // describes one connection
	Reserved       // only the broker may say it
	Connection
	Upgrade
	ContentLength
	Authorization
	Cookie
	Host
	ForwardedFor
	ForwardedProto
	ForwardedPrefix
	Priority
	Filter
	Context
	ContextEnd
	Prefer
	Delay
	TTL
	IdempotencyKey
	ContentType
	Label
)

// FieldOf names the header, in any case.
func FieldOf(name []byte) Field {
	var lower [len("proxy-authorization")]byte
	if len(name) > len(lower) {
		return Other
	}
	for i, c := range name {
		lower[i] = c | 0x20 // among a name's characters, this changes only capitals, ^ and _
	}
	switch string(lower[:len(name)]) {
	case "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding", "expect":
		return HopByHop
	case "mrb-request-id", "mrb-engine", "mrb-error", "mrb-pending", "mrb-attempt", "mrb-message-id", "mrb-queue", "mrb-topic", "mrb-publisher":
		return Reserved
	case "mrb-user", "mrb-authenticator", "mrb\x7fuser", "mrb\x7fauthenticator": // CGI and WSGI read _ as -
		return Reserved
	case "mrb-label":
		return Label
	case "connection":
		return Connection
	case "upgrade":
		return Upgrade
	case "content-length":
		return ContentLength
	case "authorization":
		return Authorization
	case "cookie":
		return Cookie
	case "host":
		return Host
	case "x-forwarded-for":
		return ForwardedFor
	case "x-forwarded-proto":
		return ForwardedProto
	case "x-forwarded-prefix":
		return ForwardedPrefix
	case "mrb-priority":
		return Priority
	case "mrb-filter":
		return Filter
	case "mrb-context":
		return Context
	case "mrb-context-end":
		return ContextEnd
	case "prefer":
		return Prefer
	case "mrb-delay":
		return Delay
	case "mrb-ttl":
		return TTL
	case "idempotency-key":
		return IdempotencyKey
	case "content-type":
		return ContentType
	}
	return Other
}

// AppendLine adds a header whose name and value are known to be valid.
func AppendLine[N, V string | []byte](h api.Header, name N, value V) api.Header {
	return append(append(append(append(h, name...), ": "...), value...), "\r\n"...)
}

// JoinValues adds the value of a repeated header to list. It copies only if list is not empty.
func JoinValues(list, value []byte) []byte {
	if len(list) == 0 {
		return value
	}
	return slices.Concat(list, []byte(", "), value)
}

// DropListed removes from h, in place, the headers that a Connection value names.
// Those that the broker relies on stay, so that a requester cannot remove them.
func DropListed(h api.Header, connection []byte) api.Header {
	for listed := range bytes.SplitSeq(connection, []byte(",")) {
		listed = bytes.TrimSpace(listed)
		if FieldOf(listed) != Other || bytes.EqualFold(listed, []byte("close")) {
			continue
		}
		kept := h[:0]
		for line := range bytes.Lines(h) {
			if name, _, _ := bytes.Cut(line, []byte(":")); !bytes.EqualFold(name, listed) {
				kept = append(kept, line...)
			}
		}
		h = kept
	}
	return h
}
