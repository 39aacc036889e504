package ini

import "time"

func (s *SNMP) keys() []key {
	const shortestPassword = 8 // SNMPv3 agents refuse shorter ones
	v2c := s.version("2c")
	v3 := s.version("3")
	return []key{
		{name: "AverageWaitTime", initial: "3", field: seconds(&s.AverageWaitTime, 0),
			meaning: "Send a trap when requests wait longer than this on average. 0: never"},
		{name: "AverageProcessTime", initial: "30", field: seconds(&s.AverageProcessTime, 0),
			meaning: "Send a trap when an engine's requests run longer than this on average. 0: never"},
		{name: "DelayThresholdTraps", initial: "1", field: span(&s.DelayThresholdTraps, time.Minute, 0),
			meaning: "The least time between two threshold traps of one type"},
		{name: "NMSAddress", field: addresses(&s.NMSAddress, 162),
			meaning: "The receivers of traps; without one, none are sent. The port is 162 unless given"},
		{name: "Version", initial: "2c", field: choice(&s.Version, "2c", "3"),
			meaning: "The SNMP version"},
		{name: "Inform", initial: "N", field: flag(&s.Inform),
			meaning: "Send informs, which the receiver acknowledges, in place of traps"},
		{name: "Community", initial: "public", field: secret(&s.Community, 1), only: v2c,
			meaning: "The community"},
		{name: "User", field: label(&s.User), only: v3,
			meaning: "The user; required"},
		{name: "AuthPassword", field: secret(&s.AuthPassword, shortestPassword), only: v3,
			meaning: "Authenticates each trap"},
		{name: "AuthProtocol", initial: "SHA256", only: s.with("AuthPassword", &s.AuthPassword),
			field:   choice(&s.AuthProtocol, "MD5", "SHA", "SHA224", "SHA256", "SHA384", "SHA512"),
			meaning: "The hash for `AuthPassword`"},
		{name: "PrivPassword", field: secret(&s.PrivPassword, shortestPassword), only: s.with("AuthPassword", &s.AuthPassword),
			meaning: "Encrypts each trap"},
		{name: "PrivProtocol", initial: "AES", only: s.with("PrivPassword", &s.PrivPassword),
			field:   choice(&s.PrivProtocol, "DES", "AES", "AES192", "AES256"),
			meaning: "The cipher for `PrivPassword`"},
		{name: "EngineID", derived: "made from `BrokerName`", field: engineID(&s.EngineID), only: v3,
			meaning: "The broker's SNMP engine ID, by which a receiver of traps knows the user"},
	}
}

func (s *SNMP) version(version string) scope {
	return scope{"version " + version, func() string {
		if s.Version != version {
			return "applies only to SNMP version " + version + "; set Version = " + version + ", or remove it"
		}
		return ""
	}}
}

func (s *SNMP) with(name string, password *string) scope {
	return scope{"version 3 with `" + name + "`", func() string {
		if why := s.version("3").refused(); why != "" || *password != "" {
			return why
		}
		return "has no effect without a valid " + name + "; set that, or remove this"
	}}
}

func (s *SNMP) check(in place, given keySet) {
	checkScopes(s.keys(), given, in)
	if s.Version == "3" && !given["User"] {
		in.at("User").failf("is missing; SNMP version 3 needs it")
	}
}
