package dispatch

import "container/heap"

// ranking is a heap whose items know their place in it, so that any of them can
// move or leave. Places count from 1; an item that is not in it has 0.
type ranking[T any] struct {
	items  []T
	before func(a, b T) bool
	place  func(T) *int
}

func (r *ranking[T]) first() T { return r.items[0] }

// file adds item, or moves it after a change to its rank.
func (r *ranking[T]) file(item T) {
	if place := *r.place(item); place > 0 {
		heap.Fix(r, place-1)
	} else {
		heap.Push(r, item)
	}
}

func (r *ranking[T]) drop(item T) { heap.Remove(r, *r.place(item)-1) }

func (r *ranking[T]) Len() int           { return len(r.items) }
func (r *ranking[T]) Less(i, j int) bool { return r.before(r.items[i], r.items[j]) }

func (r *ranking[T]) Swap(i, j int) {
	r.items[i], r.items[j] = r.items[j], r.items[i]
	*r.place(r.items[i]), *r.place(r.items[j]) = i+1, j+1
}

func (r *ranking[T]) Push(x any) {
	item := x.(T)
	r.items = append(r.items, item)
	*r.place(item) = len(r.items)
}

func (r *ranking[T]) Pop() any {
	last := len(r.items) - 1
	item := r.items[last]
	*r.place(item) = 0
	clear(r.items[last:])
	r.items = r.items[:last]
	return item
}
