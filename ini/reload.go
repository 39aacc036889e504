package ini

// CheckReload returns an error, in Parse's form, that names each change from old
// that only a restart can make.
func (c *Config) CheckReload(old *Config) error {
	r := newReport(c.Path)
	in := r.in(envSection)
	now, before := c.envKeys(), old.envKeys()
	for _, name := range []string{"BrokerPort", "BindAddress", "DataDir"} {
		is, was := lookup(now, name).get(), lookup(before, name).get()
		if name == "DataDir" { // get gives it relative to each file
			is, was = c.DataDir, old.DataDir
		}
		if is != was {
			in.at(name).failf("changing it from %v to %v needs a restart; change it back, or restart the broker", was, is)
		}
	}
	// A file that is cut short while it is saved must not open the broker.
	for i, k := range now {
		if k.secret && k.get() == "" && before[i].get() != "" {
			in.at(k.name).failf("removing a password needs a restart; put it back, or restart the broker")
		}
	}
	return r.err()
}
