package ini

// CheckReload returns an error, in Parse's form, that names each change from old
// that only a restart can make.
func (c *Config) CheckReload(old *Config) error {
	r := newReport(c.Path)
	in := r.in(envSection)
	fixed := func(key string, was, is any) {
		if was != is {
			in.at(key).failf("changing it from %v to %v needs a restart; change it back, or restart the broker", was, is)
		}
	}
	fixed("BrokerPort", old.BrokerPort, c.BrokerPort)
	fixed("BindAddress", old.BindAddress, c.BindAddress)
	fixed("DataDir", old.DataDir, c.DataDir)

	// A file that is read while it is half saved must not open the broker.
	kept := func(key, was, is string) {
		if was != "" && is == "" {
			in.at(key).failf("removing a password needs a restart; put it back, or restart the broker")
		}
	}
	kept("PasswordSupervisor", old.PasswordSupervisor, c.PasswordSupervisor)
	kept("PasswordQuery", old.PasswordQuery, c.PasswordQuery)
	return r.err()
}
