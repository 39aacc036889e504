package history

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRingKeepsTheNewestThroughResizes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ring Ring
	var kept []uint64 // newest first
	size, last := 0, uint64(0)
	for step := range 5000 {
		if step == 0 || random.IntN(12) == 0 {
			size = 1 + random.IntN(10)
			ring.Resize(size)
		} else {
			last++
			ring.Next().ID, kept = last, slices.Insert(kept, 0, last)
		}
		kept = kept[:min(len(kept), size)]
		below := uint64(max(0, int(last)+3-random.IntN(15))) * random.Uint64N(2)
		var got []uint64
		for number, record := range ring.Newest(below) {
			if got = append(got, record.ID); number != record.ID {
				t.Fatalf("step %d: record %d has the number %d", step, record.ID, number)
			}
		}
		if want := slices.DeleteFunc(slices.Clone(kept), func(n uint64) bool { return below > 0 && n >= below }); !slices.Equal(got, want) {
			t.Fatalf("step %d, below %d: got %v, want %v", step, below, got, want)
		}
	}
}

func TestTextIsCutAndItsMemoryUsedAgain(t *testing.T) {
	var r Record
	method, filter, program := []byte(strings.Repeat("m", 999)), []byte(strings.Repeat("f", 999)), []byte(strings.Repeat("p", 999))
	if n := testing.AllocsPerRun(10, func() { r.SetText(method, filter, program) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
	if v := r.View(time.Time{}); v.Method != string(method[:32]) || v.Filter != string(filter[:64]) || v.Program != string(program[:256]) {
		t.Errorf("got %+v", v)
	}
}
