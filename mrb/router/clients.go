package router

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

const (
	lookupTimeout = 3 * time.Second
	lookupEvery   = time.Minute
)

// clientsMap is [APPLICATION_CLIENTS_MAP] with its names looked up, so that a
// request never waits for a name server. It does not change.
type clientsMap struct {
	lines    []ini.ServerClients
	resolved map[string][]netip.Prefix // by client, as written
	clients  map[netip.Prefix]*dispatch.Client
	lengths  []int // of the prefixes, longest first
}

// lookup returns nil for a requester that no server lists.
func (m *clientsMap) lookup(address netip.Addr) *dispatch.Client {
	for _, bits := range m.lengths {
		if prefix, err := address.Prefix(bits); err == nil && m.clients[prefix] != nil {
			return m.clients[prefix]
		}
	}
	return nil
}

// refreshClients follows the addresses of named clients.
func (r *Router) refreshClients(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lookupEvery):
			old := r.clients.Load()
			r.clients.CompareAndSwap(old, r.resolveClients(ctx, old.lines))
		}
	}
}

// resolveClients builds the map. A name that cannot be looked up keeps its last addresses.
func (r *Router) resolveClients(ctx context.Context, lines []ini.ServerClients) *clientsMap {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var last map[string][]netip.Prefix
	if old := r.clients.Load(); old != nil {
		last = old.resolved
	}
	m := &clientsMap{lines: lines, resolved: map[string][]netip.Prefix{}, clients: map[netip.Prefix]*dispatch.Client{}}
	var mu sync.Mutex
	var lookups sync.WaitGroup
	for _, line := range lines {
		for _, client := range line.Clients {
			lookups.Go(func() {
				prefixes, err := resolve(ctx, client)
				if err != nil {
					var known bool
					if prefixes, known = last[client]; !known {
						r.monitor.Logger().Warn().Err(err).Msgf("[APPLICATION_CLIENTS_MAP]: the client %q has no address yet", client)
					}
				}
				mu.Lock()
				defer mu.Unlock()
				m.resolved[client] = prefixes
			})
		}
	}
	lookups.Wait()
	m.index()
	return m
}

func resolve(ctx context.Context, client string) (prefixes []netip.Prefix, err error) {
	if prefix, err := netip.ParsePrefix(client); err == nil {
		return []netip.Prefix{prefix.Masked()}, nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", client)
	for _, a := range addresses {
		prefixes = append(prefixes, netip.PrefixFrom(a.Unmap(), a.Unmap().BitLen()))
	}
	return prefixes, err
}

// index gives each prefix the servers of every prefix that covers it.
func (m *clientsMap) index() {
	listedBy := map[netip.Prefix][]string{}
	for _, line := range m.lines {
		for _, client := range line.Clients {
			for _, prefix := range m.resolved[client] {
				listedBy[prefix] = append(listedBy[prefix], names.Key(line.Server))
				if !slices.Contains(m.lengths, prefix.Bits()) {
					m.lengths = append(m.lengths, prefix.Bits())
				}
			}
		}
	}
	slices.SortFunc(m.lengths, func(a, b int) int { return b - a })
	shared := map[string]*dispatch.Client{} // requesters with the same servers share a lane
	for prefix := range listedBy {
		servers := map[string]bool{}
		for _, bits := range m.lengths {
			if wider, err := prefix.Addr().Prefix(bits); err == nil && bits <= prefix.Bits() {
				for _, server := range listedBy[wider] {
					servers[server] = true
				}
			}
		}
		key := strings.Join(slices.Sorted(maps.Keys(servers)), "\n")
		if shared[key] == nil {
			shared[key] = &dispatch.Client{Servers: servers}
		}
		m.clients[prefix] = shared[key]
	}
}
