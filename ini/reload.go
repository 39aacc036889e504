package ini

// CheckReload returns an error, in Parse's form, that names each change from old
// that only a restart can make.
func (c *Config) CheckReload(old *Config) error {
	r := newReport(c.Path)
	in := r.in(envSection)
	fixed := func(key place, was, is any) {
		if was != is {
			key.failf("changing it from %v to %v needs a restart; change it back, or restart the broker", was, is)
		}
	}
	fixed(in.at("BrokerPort"), old.BrokerPort, c.BrokerPort)
	fixed(in.at("BindAddress"), old.BindAddress, c.BindAddress)
	fixed(in.at("DataDir"), old.DataDir, c.DataDir)
	fixed(r.in(storeSection).at("Sync"), formatValue(old.Store.Sync), formatValue(c.Store.Sync))
	fixed(r.in(tlsSection), onOrOff(old.TLS.Certificate), onOrOff(c.TLS.Certificate))

	// A file that is read while it is half saved must not open the broker.
	kept := func(key, was, is string) {
		if was != "" && is == "" {
			in.at(key).failf("removing a password needs a restart; put it back, or restart the broker")
		}
	}
	kept("PasswordSupervisor", old.PasswordSupervisor, c.PasswordSupervisor)
	kept("PasswordQuery", old.PasswordQuery, c.PasswordQuery)
	if len(old.Groups) > 0 && len(c.Groups) == 0 {
		r.in(groupSection + " " + old.Groups[0].Name).failf("removing the last group opens the broker, and needs a restart; keep one that grants nothing, or restart the broker")
	}
	return r.err()
}

func onOrOff(setting string) string {
	if setting == "" {
		return "off"
	}
	return "on"
}
