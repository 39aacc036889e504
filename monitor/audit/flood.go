package audit

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Anyone can cause a refusal, so refusals are rationed, lest they rotate the other records away.
const (
	floodWindow  = time.Minute
	mostFromHost = 100 // in a window
	mostHosts    = 1024
	namedHosts   = 5

	burstShare = 10                  // a burst may take a tenth of a file
	fillTime   = 30 * 24 * time.Hour // and a lasting flood takes this long to fill one
)

type flood struct {
	spent   float64 // bytes, which drain with time
	updated time.Time

	hosts   map[string]int // the refusals of this window
	omitted int
}

// admit counts a refusal, and reports whether it gets a line of its own.
func (f *flood) admit(address string, size int, fileSize int64) bool {
	now := time.Now()
	f.spent = max(0, f.spent-float64(fileSize)*float64(now.Sub(f.updated))/float64(fillTime))
	f.updated = now

	host := address
	if withPort, err := netip.ParseAddrPort(address); err == nil {
		host = withPort.Addr().String()
	}
	if f.hosts == nil {
		f.hosts = map[string]int{}
	}
	if f.hosts[host] > 0 || len(f.hosts) < mostHosts {
		f.hosts[host]++
	}
	if f.hosts[host] > mostFromHost || f.spent+float64(size) > float64(fileSize/burstShare) {
		f.omitted++
		return false
	}
	f.spent += float64(size)
	return true
}

// recordFlood ends a window, with one record for the refusals that got none.
func (l *Log) recordFlood() {
	l.mu.Lock()
	hosts, omitted := l.flood.hosts, l.flood.omitted
	l.flood.hosts, l.flood.omitted = nil, 0
	l.mu.Unlock()
	if omitted == 0 {
		return
	}
	worst := slices.SortedFunc(maps.Keys(hosts), func(a, b string) int { return cmp.Or(hosts[b]-hosts[a], strings.Compare(a, b)) })
	worst = worst[:min(len(worst), namedHosts)]
	for i, host := range worst {
		worst[i] = fmt.Sprintf("%s (%d)", host, hosts[host])
	}
	l.queue(entry{
		Record: Record{Category: Logins, Action: "flood", Outcome: Denied, Detail: "most refusals from " + strings.Join(worst, ", ")},
		Count:  omitted,
	})
}
