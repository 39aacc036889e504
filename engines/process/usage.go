package process

import (
	"sync"
	"time"

	gopsutil "github.com/shirou/gopsutil/v3/process"
)

// Usage is what a process and its descendants use together.
type Usage struct {
	CPUPercent float64 // since the previous sample; 100 is one core
	Memory     uint64  // resident bytes; a shared page counts once for each process
	Stopped    bool    // the main process is frozen, as by SIGSTOP
}

// A headcount is a family at one moment.
type headcount struct {
	pids     []int
	endedCPU time.Duration // used by members that are gone
	stopped  bool
}

// Without this, gopsutil reads the whole of /proc/stat again for every process.
var cacheBootTime = sync.OnceFunc(func() { gopsutil.EnableBootTimeCache(true) })

// Sample refreshes the Usage of every running process, with one pass over the process table.
func (s *Spawner) Sample() {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	cacheBootTime()
	census := s.keeper.census()
	for key := range s.running.Range {
		p := key.(*Process)
		if count, ok := census[p.family]; ok {
			cpu, memory := measure(count.pids)
			percent := p.meter.advance(cpu+count.endedCPU, time.Now())
			p.usage.Store(&Usage{CPUPercent: percent, Memory: memory, Stopped: count.stopped})
		}
	}
}

// measure sums CPU time and resident memory, leaving out processes that have just ended.
func measure(pids []int) (cpu time.Duration, memory uint64) {
	for _, pid := range pids {
		p := gopsutil.Process{Pid: int32(pid)}
		if times, err := p.Times(); err == nil {
			cpu += time.Duration((times.User + times.System) * float64(time.Second))
		}
		if info, err := p.MemoryInfo(); err == nil {
			memory += info.RSS
		}
	}
	return cpu, memory
}

// A meter turns a family's total CPU time into a rate.
type meter struct {
	total   time.Duration
	at      time.Time
	percent float64
	dipped  bool
}

// advance returns the percentage since the previous total. The total dips for one
// sample when a member ends while it is measured, and for good when nobody collects
// the member's time. So only a second dip moves the base, and neither shows as a spike.
func (m *meter) advance(total time.Duration, now time.Time) float64 {
	switch {
	case !now.After(m.at):
	case total >= m.total:
		*m = meter{total: total, at: now, percent: 100 * float64(total-m.total) / float64(now.Sub(m.at))}
	case m.dipped:
		*m = meter{total: total, at: now}
	default:
		m.dipped = true
	}
	return m.percent
}
