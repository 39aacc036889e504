// Package nudge wakes a goroutine without waiting for it.
package nudge

// Send leaves a token in ch, which has room for one, unless one is there already.
func Send(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
