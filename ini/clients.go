package ini

import (
	"slices"
	"strings"

	"github.com/mrb-broker/mrb/internal/names"
)

func (c *Config) readClientsMap(lines []line, in place) {
	earlier := map[string][]string{}
	for _, l := range lines {
		at := in.at(clip(l.key, "=, \t"))
		server, _ := unquote(l.key)
		server, err := parseHost(server)
		if err != nil {
			if at.accept(legible(l.key)) {
				at.failf("the line does not start with a server's name; write \"server: client, client\"")
			}
			continue
		}
		text, err := plainValue(l.value, spaceComment())
		if !at.accept(err) {
			continue
		}
		clients, err := parseList(text, "a name, an IP address or a prefix", parseClient)
		first, twice := earlier[names.Key(server)]
		switch {
		case !at.accept(err):
		case len(clients) == 0:
			at.failf("has no clients, so it would serve nobody; list them after the colon, or remove the line")
		case !twice:
			earlier[names.Key(server)] = clients
			c.ClientsMap = append(c.ClientsMap, ServerClients{server, clients})
			if i := slices.IndexFunc(clients, isElsewhere); i >= 0 && c.BindAddress.IsLoopback() && len(c.TrustedProxies) == 0 {
				at.warnf("a client at %s cannot reach this broker, whose BindAddress is %s; set BindAddress, or TrustedProxies", clients[i], c.BindAddress)
			}
		case !slices.EqualFunc(first, clients, strings.EqualFold):
			at.failf("is listed twice, with different clients; put them on one line")
		}
	}
}

// isElsewhere reports whether a client's address is another host's. A name might be this host's.
func isElsewhere(client string) bool {
	text, _, _ := strings.Cut(client, "/")
	address, err := parseAddr(text)
	return err == nil && !address.IsLoopback() && !address.IsUnspecified()
}

func parseClient(text string) (string, error) {
	if !strings.Contains(text, "/") {
		return parseHost(text)
	}
	prefix, err := parsePrefix(text)
	return prefix.String(), err
}
