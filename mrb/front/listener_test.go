package front

import "testing"

func TestFloodsLeaveSeatsForThisHostAndAReserve(t *testing.T) {
	var s seats
	flood := func(e entrance) (taken int) {
		for s.take(e, 800) {
			taken++
		}
		return taken
	}
	guest := entrance{inside: true}
	if got := [3]int{flood(entrance{}), flood(guest), flood(entrance{inside: true, onThisHost: true})}; got != [3]int{400, 100, 100} {
		t.Errorf("BrokerPort, other hosts and this host got %v", got)
	}
	if s.leave(guest); flood(entrance{}) != 0 || flood(guest) != 1 {
		t.Error("a seat did not go back to its share")
	}
}
