package engines

import (
	"net"
	"strconv"
	"testing"
)

func TestAPortIsGivenOutOnceAndStaysFreeForItsEngine(t *testing.T) {
	given := map[int]bool{}
	for range 400 { // chance alone would repeat about 17 of these
		port, claim, err := claimPort()
		if err != nil {
			t.Fatal(err)
		}
		defer claim.Close()
		if given[port] || port < firstPort {
			t.Fatalf("got port %d, after %d others", port, len(given))
		}
		given[port] = true
	}
	for port := range given {
		l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err != nil {
			t.Fatal(err)
		}
		l.Close()
	}
}
