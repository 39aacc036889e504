package router

import "github.com/mrb-broker/mrb/mrb/dispatch"

// Counts returns each application's counters, by its name.
func (r *Router) Counts() map[string]dispatch.Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := make(map[string]dispatch.Counts, len(r.apps))
	for _, a := range r.apps {
		counts[a.Name] = a.Counts
	}
	return counts
}
