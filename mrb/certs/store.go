package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/mrb-broker/mrb/ini"
)

// Store holds the Set that is in force. It has none before its first commit.
type Store struct {
	current atomic.Pointer[Set]

	mu   sync.Mutex // held to replace current
	seen digest     // of the files when they were last tried
}

type digest [sha256.Size]byte

// digestOf reads the files, since a replacement may well keep the size and the time.
func digestOf(cfg ini.TLS) digest {
	sum := sha256.New()
	for _, path := range []string{cfg.Certificate, cfg.Key, cfg.ClientCA, cfg.CRL, cfg.CA} {
		if file, err := os.Open(path); err == nil { // Load reports what cannot be read
			_, _ = io.Copy(sum, file)
			file.Close()
		}
	}
	return digest(sum.Sum(nil))
}

// Current returns the Set that is in force.
func (s *Store) Current() *Set { return s.current.Load() }

// Client returns how to dial a loader now.
func (s *Store) Client() *tls.Config { return s.Current().Client }

// Prepare loads the files, and returns what puts them in force.
func (s *Store) Prepare(cfg ini.TLS) (commit func(), err error) {
	seen := digestOf(cfg) // first, so that no change is missed
	set, err := Load(cfg)
	if err != nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen = seen
		s.current.Store(set)
	}, nil
}

// Refresh loads the files again if they have changed. Bad ones leave the old Set
// in force, and are reported once.
func (s *Store) Refresh() (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cfg := s.Current().TLS
	seen := digestOf(cfg)
	if seen == s.seen {
		return false, nil
	}
	s.seen = seen
	set, err := Load(cfg)
	if err == nil {
		s.current.Store(set)
	}
	return err == nil, err
}
