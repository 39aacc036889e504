package api

import (
	"fmt"
	"strconv"
	"strings"
)

// The headers of identity and access.
const (
	HeaderUser          = "Mrb-User"          // to an engine: the requester that the broker has verified,
	HeaderAuthenticator = "Mrb-Authenticator" // and who vouches for it
	HeaderLabel         = "Mrb-Label"         // the access labels that a message's receiver needs
)

// Client is the owner of a queue or a prepared transaction.
type Client struct {
	User          string  `json:"user"`
	Authenticator string  `json:"authenticator"` // "" for anonymous members, who are all one client
	Channel       Channel `json:"channel"`       // over which it made the thing; that decides which of its groups count
}

// Channel is how a client reaches the broker.
type Channel string

// The channels.
const (
	Encrypted Channel = "tls"
	Local     Channel = "local" // plain, within the broker's host
	Plain     Channel = "plain"
)

// Is reports whether both are the same client, over whatever channels. Nil is no client.
func (c *Client) Is(other *Client) bool {
	return c != nil && other != nil && c.User == other.User && c.Authenticator == other.Authenticator
}

// ParseLabel reads a message's label, such as "0,5", as a set of bits.
func ParseLabel(text string) (set uint64, err error) {
	for item := range strings.SplitSeq(text, ",") {
		bit, err := strconv.ParseUint(strings.TrimSpace(item), 10, 6)
		if err == nil {
			set |= 1 << bit
		} else if text != "" {
			return 0, fmt.Errorf("a label is numbers from 0 to 63 with commas between, not %.40q", text)
		}
	}
	return set, nil
}
