package ini

// Undeclared returns the settings of an application that the file does not have,
// and that only engines started by hand serve.
func (c *Config) Undeclared(name string) *Application {
	d := &draft{Application: Application{Name: compose(name)}}
	c.finish(d, nil, newReport(c.Path))
	return &d.Application
}
