package messages

import (
	"container/heap"
	"crypto/sha256"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const maxKey = 255

type digest [16]byte

// digestOf names an Idempotency-Key, which comes last, by its sender and target. It is zero without a key.
func digestOf(sender, topic, queue, key string) digest {
	if key == "" {
		return digest{}
	}
	sum := sha256.Sum256(appendText(appendText(appendText(appendText(nil, sender), topic), queue), key))
	return digest(sum[:])
}

// key is an Idempotency-Key that has been used, and the answer that it got.
type key struct {
	name, content digest
	id            uint64
	queues        int
	secret        string // of a stored request
	expires       moment
}

func (k *key) recordKey() []byte { return append([]byte{keyRecord}, k.name[:]...) }

// recall returns the earlier use of a key, which may be "", or an error if that had other content.
func (s *state) recall(text string, name, content digest) (*key, error) {
	if text == "" {
		return nil, nil
	}
	k := s.keys[name]
	switch {
	case len(text) > maxKey:
		return nil, invalid("an %s has at most %d bytes", api.HeaderIdempotencyKey, maxKey)
	case k != nil && k.content != content:
		return nil, api.Refused(api.KeyReused, "the %s %.100q was used with other content; give new work a new key", api.HeaderIdempotencyKey, text)
	}
	return k, nil
}

func (s *state) remember(text string, k key) {
	if text != "" {
		s.addKey(new(k))
		s.saveKey(&k)
	}
}

func (s *state) addKey(k *key) {
	s.keys[k.name] = k
	heap.Push(&s.keyOrder, k)
	s.memory += mappedMemory
	s.core.stored.Add(2 * recordCost)
}

func (s *state) saveKey(k *key) {
	s.put(k.recordKey(), appendText(appendText(appendNumbers(nil, k.id, uint64(k.queues), s.stored(k.expires)), k.content[:]), k.secret), nil)
}

func readKey(name []byte, value fields) *key {
	k := &key{name: digest(name), id: value.number(), queues: int(value.number()), expires: moment(value.number())}
	k.content, k.secret = digest(value.text()), string(value.text())
	return k
}

// forgetKeys removes the keys whose time has passed. A stored request's key lasts as long as it, and its result.
func (s *state) forgetKeys(now moment) (more bool) {
	for n := 0; len(s.keyOrder) > 0 && s.keyOrder[0].expires <= now; n++ {
		if n == sweepSize {
			return true
		}
		k := s.keyOrder[0]
		if result := s.requests[k.id|resultBit]; result != nil {
			k.expires = max(result.expires, now+1)
		} else if request := s.requests[k.id]; request != nil {
			k.expires = now.add(max(s.limitsOf(request.lane.queue).ResultTTL, time.Second))
		}
		if k.expires > now {
			heap.Fix(&s.keyOrder, 0)
			continue
		}
		heap.Pop(&s.keyOrder)
		delete(s.keys, k.name)
		s.batch.Delete(k.recordKey())
		s.memory -= mappedMemory
		s.core.stored.Add(-2 * recordCost)
	}
	return false
}

type keyOrder []*key

func (h keyOrder) Len() int           { return len(h) }
func (h keyOrder) Less(i, j int) bool { return h[i].expires < h[j].expires }
func (h keyOrder) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *keyOrder) Push(x any)        { *h = append(*h, x.(*key)) }
func (h *keyOrder) Pop() any          { return pop((*[]*key)(h)) }
