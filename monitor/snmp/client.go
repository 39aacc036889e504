package snmp

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/mrb-broker/mrb/ini"
)

const (
	attempts    = 3
	attemptTime = time.Second
	lookupTime  = 5 * time.Second
)

var (
	authProtocols = map[string]gosnmp.SnmpV3AuthProtocol{
		"MD5": gosnmp.MD5, "SHA": gosnmp.SHA, "SHA224": gosnmp.SHA224,
		"SHA256": gosnmp.SHA256, "SHA384": gosnmp.SHA384, "SHA512": gosnmp.SHA512,
	}
	privProtocols = map[string]gosnmp.SnmpV3PrivProtocol{
		"DES": gosnmp.DES, "AES": gosnmp.AES, "AES192": gosnmp.AES192, "AES256": gosnmp.AES256,
	}
)

// settings is all that a delivery needs. It does not change once committed.
type settings struct {
	ini.SNMP
	broker   string
	engineID string
	boots    uint32
	started  time.Time
}

func newSettings(cfg *ini.Config) (*settings, error) {
	id, err := engineID(cfg)
	return &settings{SNMP: cfg.SNMP, broker: cfg.BrokerName, engineID: id}, err
}

// authoritative reports whether our engine ID and clock secure the messages.
// For an inform, the receiver's do.
func (s *settings) authoritative() bool {
	return len(s.NMSAddress) > 0 && s.Version == "3" && !s.Inform
}

// deliver paces its attempts, because a closed port refuses at once and a
// receiver that restarts needs a moment.
func (s *settings) deliver(ctx context.Context, address string, trap []gosnmp.SnmpPDU) (err error) {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		next := time.After(attemptTime)
		if err = s.attempt(ctx, address, trap); err == nil || attempt == attempts {
			return err
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// attempt starts from nothing, so a receiver may move or restart between traps.
func (s *settings) attempt(ctx context.Context, address string, trap []gosnmp.SnmpPDU) error {
	client, err := s.client(ctx, address)
	if err != nil {
		return err
	}
	if err := client.Connect(); err != nil {
		return err
	}
	conn := client.Conn
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	client.Timeout = attemptTime
	reply, err := client.SendTrap(gosnmp.SnmpTrap{Variables: trap, IsInform: s.Inform})
	switch {
	case err != nil && s.Inform:
		return fmt.Errorf("no acknowledgement came (%w); check the address, and that the receiver accepts these credentials", err)
	case err != nil:
		return err
	case reply.PDUType == gosnmp.Report || reply.Error != gosnmp.NoError:
		return fmt.Errorf("the receiver refused the inform (%v, %v)", reply.PDUType, reply.Error)
	}
	return nil
}

func (s *settings) client(ctx context.Context, address string) (*gosnmp.GoSNMP, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, err
	}
	client := &gosnmp.GoSNMP{Context: ctx, Target: host, Port: uint16(port), Timeout: lookupTime}
	if s.Version != "3" {
		client.Version, client.Community = gosnmp.Version2c, s.Community
		return client, nil
	}
	user := &gosnmp.UsmSecurityParameters{UserName: s.User, AuthenticationProtocol: gosnmp.NoAuth, PrivacyProtocol: gosnmp.NoPriv}
	client.Version, client.SecurityModel, client.SecurityParameters = gosnmp.Version3, gosnmp.UserSecurityModel, user
	client.ContextEngineID = s.engineID
	if s.AuthPassword != "" {
		client.MsgFlags = gosnmp.AuthNoPriv
		user.AuthenticationProtocol, user.AuthenticationPassphrase = authProtocols[s.AuthProtocol], s.AuthPassword
	}
	if s.PrivPassword != "" {
		client.MsgFlags = gosnmp.AuthPriv
		user.PrivacyProtocol, user.PrivacyPassphrase = privProtocols[s.PrivProtocol], s.PrivPassword
	}
	if s.authoritative() {
		user.AuthoritativeEngineID, user.AuthoritativeEngineBoots = s.engineID, s.boots
		user.AuthoritativeEngineTime = uint32(time.Since(s.started).Seconds())
	}
	return client, nil
}
