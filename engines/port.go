package engines

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports for HTTP engines come from above the range in which Linux picks its own.
// One from that range could go to another program before a slow engine listens,
// and that program would then get the engine's requests.
const (
	firstPort = 61000
	portCount = 1<<16 - firstPort
)

// claimPort returns a port that nothing listens on. Until claim is closed, no
// broker on this host gives it out again: claim is the UDP port of the same number.
func claimPort() (port int, claim io.Closer, err error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		port = firstPort + (start+i)%portCount
		if claim, err = tryPort(port); err == nil || ourShortage(err) {
			break
		}
	}
	if err != nil {
		return 0, nil, fmt.Errorf("find a free port from %d up: %w", firstPort, err)
	}
	return port, claim, nil
}

func tryPort(port int) (io.Closer, error) {
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	claim, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	l.Close()
	return claim, nil
}
