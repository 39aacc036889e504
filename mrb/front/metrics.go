package front

import (
	"bytes"
	"math"

	"github.com/mrb-broker/mrb/monitor/metrics"
)

// exposition is the one reply that is not JSON.
type exposition []byte

const expositionType = metrics.ContentType

func (f *Front) metrics(*operation) (any, error) {
	views, err := f.Router.Applications("")
	if err != nil {
		return nil, err
	}
	f.Fleet.Complete(views)
	s := metrics.Snapshot{Applications: views, Counts: map[string]metrics.Counts{}, Engines: f.Fleet.Engines("", 0, math.MaxInt).Items}
	for name, counts := range f.Router.Counts() {
		s.Counts[name] = metrics.Counts(counts)
	}
	s.DroppedLogBytes, s.DroppedTraps = f.Monitor.Dropped()
	var text bytes.Buffer
	err = metrics.Write(&text, &s)
	return exposition(text.Bytes()), err
}
