package storetest

import (
	"errors"
	"testing"

	"github.com/mrb-broker/mrb/messages/store"
)

func TestMemory(t *testing.T) {
	Run(t, func(*testing.T) Opener { return NewMemory().Open })
}

func TestFailedCommit(t *testing.T) {
	for outcome, want := range map[Outcome]Model{FailForgotten: {}, FailApplied: {"a": "1"}} {
		m := NewMemory()
		s, _ := m.Open()
		var b store.Batch
		b.Put([]byte("a"), []byte("1"))
		m.Fail = func(string) Outcome { return outcome }
		if err := s.Commit(&b); !errors.Is(err, ErrInjected) {
			t.Errorf("Commit = %v", err)
		}
		m.Fail = nil
		if s.Commit(&b) == nil {
			t.Error("a commit succeeded after a failed one")
		}
		s, _ = m.Open()
		want.Check(t, s)
	}
}

func TestOpenFencesAndFlipDamages(t *testing.T) {
	m := NewMemory()
	first, _ := m.Open()
	second, _ := m.Open()
	var b store.Batch
	b.Put([]byte("a"), []byte("00"))
	if first.Commit(&b) == nil || second.Commit(&b) != nil {
		t.Fatal("only the second store should commit")
	}
	if !m.Flip([]byte("a"), 9) || m.Flip([]byte("b"), 0) || m.Len() != 1 {
		t.Error("only key a should exist")
	}
	Model{"a": "02"}.Check(t, second)
}
