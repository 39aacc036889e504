package ini

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

const highestPort = 65535

var (
	hostName   = lazyRegexp(`^[\pL\pN_][\pL\pM\pN_.-]*$`)
	dottedText = lazyRegexp(`^[\d.]+$`)
)

// parseHost takes a name or an IP address.
func parseHost(text string) (string, error) {
	if addr, err := parseAddr(text); err == nil {
		return addr.String(), nil
	}
	return compose(text), unless(hostName().MatchString(text) && !dottedText().MatchString(text))
}

func parseAddr(text string) (netip.Addr, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), unless(err == nil && (addr.Zone() == "" || hostName().MatchString(addr.Zone())))
}

func parsePrefix(text string) (netip.Prefix, error) {
	if addr, err := parseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), unless(err == nil)
}

// parseHostPort takes host:port, host/port as Magic writes it, or a host alone if there is a usual port.
func parseHostPort(text string, usual, highest int) (string, error) {
	host, digits, found := strings.Cut(text, "/")
	if !found {
		var err error
		if host, digits, err = net.SplitHostPort(text); err != nil {
			host, digits = text, strconv.Itoa(usual)
		}
	}
	host, hostErr := parseHost(trim(host))
	port, portErr := parseNumber(trim(digits), 1, highest)
	return net.JoinHostPort(host, strconv.Itoa(port)), unless(hostErr == nil && portErr == nil)
}

func parseBindAddress(text string) (netip.Addr, error) {
	if strings.EqualFold(text, "localhost") {
		text = "127.0.0.1"
	}
	return parseAddr(text)
}

func bindAddress(p *netip.Addr) field {
	return bind(p, "an IP address or localhost", anyComment(), parseBindAddress, func(addr netip.Addr) any { return addr.String() })
}

func syslogAddress(p *string) field {
	return bind(p, "host[:port]", anyComment(), func(text string) (string, error) { return parseHostPort(text, 514, highestPort) }, asIs)
}

// parseList reads items between commas, of which each is what item says.
func parseList[T any](text, item string, parse func(string) (T, error)) ([]T, error) {
	var list []T
	seen := map[string]bool{}
	for written := range strings.SplitSeq(text, ",") {
		if written, _ = unquote(trim(written)); written == "" {
			continue
		}
		value, err := parse(written)
		if err != nil {
			return nil, fmt.Errorf("%s is not valid; write %s, with commas between", cite(written), item)
		}
		id := names.Key(fmt.Sprint(value))
		if seen[id] {
			return nil, fmt.Errorf("%s is listed twice; remove one", cite(written))
		}
		seen[id] = true
		list = append(list, value)
	}
	return list, nil
}

func list[T any](p *[]T, item string, most int, parse func(string) (T, error)) field {
	return bind(p, item+", ...", spaceComment(), func(text string) ([]T, error) {
		list, err := parseList(text, item, parse)
		if len(list) > most {
			err = fmt.Errorf("has %d items; list %d at most", len(list), most)
		}
		return list, cmp.Or(err, unless(len(list) > 0))
	}, func(list []T) any {
		shown := make([]string, len(list))
		for i, value := range list {
			shown[i] = fmt.Sprint(value)
		}
		return shown
	})
}

// addresses is a list of host:port. With a usual port, the port may be left out.
func addresses(p *[]string, usual int) field {
	item := "host:port"
	if usual != 0 {
		item = "host[:port]"
	}
	return list(p, item, noLimit, func(text string) (string, error) { return parseHostPort(text, usual, highestPort) })
}
