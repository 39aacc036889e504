package snmp

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/disk"
)

// engineID returns the bytes that name this broker in SNMPv3.
func engineID(cfg *ini.Config) (string, error) {
	if cfg.SNMP.EngineID == "" {
		sum := sha256.Sum256([]byte(cfg.BrokerName))
		return "\x80\x00\x1f\x88\x05" + string(sum[:8]), nil // RFC 3411: enterprise 8072, then free octets
	}
	id, err := hex.DecodeString(cfg.SNMP.EngineID)
	if err != nil {
		return "", fmt.Errorf("[SNMP] EngineID: %w", err)
	}
	return string(id), nil
}

// countBoot stores and returns a number above that of every earlier start: a
// receiver takes a lower one for a replay. Its floor is the time in minutes,
// so that it also rises when the folder is lost, as in a new container.
func countBoot(dataDir string, now time.Time) (uint32, error) {
	path := filepath.Join(dataDir, "snmp-boots")
	last, err := readBoots(path)
	boots := max(last+1, uint32(now.Unix()/60))
	if err == nil {
		err = writeBoots(path, boots)
	}
	if err != nil {
		return 0, fmt.Errorf("[MRB_ENV] DataDir: cannot count this start for SNMPv3 in %s: %w", path, err)
	}
	return boots, nil
}

func readBoots(path string) (uint32, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	boots, err := strconv.ParseUint(strings.TrimSpace(string(content)), 10, 30)
	if err != nil {
		return 0, errors.New("the file is damaged; delete it")
	}
	return uint32(boots), nil
}

func writeBoots(path string, boots uint32) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return disk.WriteFile(path, fmt.Appendln(nil, boots))
}
