package access

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/api"
)

// Origin is where a request comes from, as far as the request shows.
type Origin struct {
	Peer       netip.Addr
	OnThisHost bool // Peer is loopback, or the very address that it has dialled
	Encrypted  bool // its connection is
	Forwarded  bool // it has a forwarding header
	// Only a trusted proxy is believed in these.
	ForwardedFor, ForwardedProto []byte

	// Only operations need these.
	Host      string // the Host header, without its port
	CrossSite bool   // another origin's page sent it
}

// local is true only of a program on this host, or of the broker's own page there.
func (o *Origin) local() bool {
	host, _ := netip.ParseAddr(o.Host)
	return o.Peer.IsLoopback() && !o.Forwarded && !o.CrossSite && (host.IsLoopback() || strings.EqualFold(o.Host, "localhost"))
}

// channel is how the requester itself has come, which a proxy's own connection does not show.
func (r *Rules) channel(o *Origin) api.Channel {
	switch told := len(o.ForwardedProto) > 0 && r.Trusts(o.Peer); {
	case told && bytes.EqualFold(o.ForwardedProto, []byte("https")), !told && o.Encrypted:
		return api.Encrypted
	case o.OnThisHost && !o.Forwarded:
		return api.Local
	}
	return api.Plain
}

// Trusts reports whether the address is one of TrustedProxies.
func (r *Rules) Trusts(address netip.Addr) bool {
	return slices.ContainsFunc(r.trusted, func(p netip.Prefix) bool { return p.Contains(address) })
}

// Client returns the requester's address: the last one in X-Forwarded-For that a
// trusted proxy vouches for.
func (r *Rules) Client(peer netip.Addr, forwardedFor []byte) netip.Addr {
	for len(forwardedFor) > 0 && r.Trusts(peer) {
		comma := bytes.LastIndexByte(forwardedFor, ',')
		hop := string(bytes.TrimSpace(forwardedFor[comma+1:]))
		address, err := netip.ParseAddr(hop)
		if withPort, portErr := netip.ParseAddrPort(hop); portErr == nil {
			address = withPort.Addr()
		} else if err != nil {
			break
		}
		peer, forwardedFor = address.Unmap().WithZone(""), forwardedFor[:max(comma, 0)]
	}
	return peer
}
