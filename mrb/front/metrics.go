package front

import (
	"bytes"
	"math"
	"net/http"

	"github.com/mrb-broker/mrb/monitor/metrics"
)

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
	s.Store = f.Messages.Status()
	s.DroppedLogBytes, s.DroppedTraps = f.Monitor.Dropped()
	var text bytes.Buffer
	err = metrics.Write(&text, &s)
	return response{status: http.StatusOK, header: ownHeader(metrics.ContentType), body: text.Bytes()}, err
}
