package engines

import (
	"net/netip"
	"slices"
	"strings"
)

// namesOf returns the names of a host that we know as host, and that calls itself reported.
func (f *Fleet) namesOf(host, reported string) []string {
	all := hostNames(host, hostNames(reported)...)
	if address, _ := netip.ParseAddr(host); host == "localhost" || address.IsLoopback() && reported == "" {
		all = hostNames(host, hostNames(f.hostname, "localhost")...)
	}
	return all
}

// hostNames returns name, name without its domain, and the others.
func hostNames(name string, others ...string) []string {
	all := []string{name}
	if _, err := netip.ParseAddr(name); err != nil {
		short, _, _ := strings.Cut(name, ".")
		all = append(all, short)
	}
	return slices.DeleteFunc(append(all, others...), func(name string) bool { return name == "" })
}
