package ini

import "time"

func (c *Config) tlsKeys() []key {
	t := &c.TLS
	on, clients := needs("Certificate", &t.Certificate), needs("ClientCA", &t.ClientCA)
	return []key{
		{name: "Certificate", field: c.file(&t.Certificate),
			meaning: "The broker's certificate and its chain, in PEM. With it, both ports speak TLS"},
		{name: "Key", field: c.file(&t.Key), only: on,
			meaning: "Its private key, in PEM; required"},
		{name: "MinVersion", initial: "1.2", field: choice(&t.MinVersion, "1.2", "1.3"), only: on,
			meaning: "The oldest version of TLS that is accepted"},
		{name: "HandshakeTimeout", initial: "10s", field: seconds(&t.HandshakeTimeout, time.Millisecond), only: on,
			meaning: "The longest that a handshake may take"},
		{name: "ClientCA", field: c.file(&t.ClientCA), only: on,
			meaning: "The issuers of client certificates, in PEM. Without it, none is asked for"},
		{name: "ClientAuth", initial: "optional", field: choice(&t.ClientAuth, "optional", "required"), only: clients,
			meaning: "Whether a client must show a certificate"},
		{name: "CheckPurpose", initial: "Y", field: flag(&t.CheckPurpose), only: clients,
			meaning: "Refuse a client certificate that was issued for another purpose"},
		{name: "CRL", field: c.file(&t.CRL), only: clients,
			meaning: "The revocation lists of client certificates"},
		{name: "CheckWholeChain", initial: "N", field: flag(&t.CheckWholeChain), only: needs("CRL", &t.CRL),
			meaning: "Check each certificate of a client's chain for revocation, and not only its own"},
		{name: "CA", field: c.file(&t.CA),
			meaning: "The authorities that verify other brokers, beside the system's, in PEM"},
	}
}

func (c *Config) checkTLS(in place, given keySet) {
	checkScopes(c.tlsKeys(), given, in)
	if given["Certificate"] && !given["Key"] {
		in.at("Key").failf("is missing; Certificate needs it")
	}
	if !given["Certificate"] && !c.BindAddress.IsLoopback() && c.PasswordSupervisor != "" { // without a password, it is a fault already
		in.report.in(envSection).at("BindAddress").warnf("lets other hosts in without TLS, so passwords and requests cross the network in the clear; "+
			"set Certificate and Key in [%s]", tlsSection)
	}
}
