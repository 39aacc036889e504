package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// mgrqcmdl's flags, and our -FILTER.
const (
	flagAppName   = "APPNAME"
	flagPrgName   = "PRGNAME"
	flagArguments = "ARGUMENTS"
	flagVariables = "VARIABLES"
	flagPriority  = "PRIORITY"
	flagUserName  = "USERNAME"
	flagPassword  = "PASSWORD"
	flagFileName  = "FILENAME"
	flagFilter    = "FILTER"
	flagNoWait    = "NOWAIT"
	flagHost      = "HOST"
	flagPort      = "PORT"
	flagReqID     = "REQID"
	flagClear     = "CLEAR"
	flagExe       = "EXE"
	flagTerminate = "TERMINATE"
	flagTimeout   = "TIMEOUT"
	flagWait      = "WAIT"
	flagQuery     = "QUERY"
)

// cmdlFlags holds the flags that were given, by their full names.
type cmdlFlags map[string]string

func (f cmdlFlags) has(name string) bool {
	_, given := f[name]
	return given
}

// token finds the name that word stands for: the first three letters decide, in any case.
func token(word string, names ...string) (name string, found bool) {
	word = strings.ToUpper(word)
	if slices.Contains(names, word) {
		return word, true
	}
	for _, name := range names {
		if strings.HasPrefix(word, name[:min(3, len(name))]) {
			return name, true
		}
	}
	return "", false
}

// parseCmdl quotes no value in its errors, since any may be a mistyped password.
func parseCmdl(args []string) (cmdlFlags, error) {
	flags := cmdlFlags{}
	for i, arg := range args {
		word, value, hasValue := strings.Cut(arg, "=")
		name, known := token(strings.TrimPrefix(word, "-"),
			flagAppName, flagPrgName, flagArguments, flagVariables, flagPriority, flagUserName, flagPassword, flagFileName, flagFilter,
			flagNoWait, flagHost, flagPort, flagReqID, flagClear, flagExe, flagTerminate, flagTimeout, flagWait, flagQuery)
		isSwitch := name == flagNoWait || name == flagClear || name == flagWait
		switch {
		case !strings.HasPrefix(word, "-") && name != flagTimeout:
			return nil, usageError("argument %d is not -FLAG=value; put a value with spaces in quotes", i+1)
		case !known:
			return nil, usageError("argument %d, which begins %.4q, is not a flag of mgrqcmdl", i+1, word)
		case flags.has(name):
			return nil, usageError("-%s is given twice", name)
		case isSwitch && hasValue:
			return nil, usageError("-%s takes no value", name)
		case !isSwitch && !hasValue:
			return nil, usageError("-%s needs a value: -%[1]s=...", name)
		}
		flags[name] = value
	}
	return flags, nil
}

// operation returns the flag that says what to do, and refuses the flags that it would ignore.
func (f cmdlFlags) operation() (string, error) {
	if f.has(flagNoWait) && f.has(flagFileName) {
		return "", usageError("-NOWAIT gets no reply for -FILENAME; fetch it later with 'mrb result --output'")
	}
	for _, own := range [][]string{
		{flagQuery, flagAppName},
		{flagTerminate, flagTimeout, flagWait},
		{flagExe},
		{flagReqID, flagClear, flagPriority},
		{flagAppName, flagPrgName, flagArguments, flagVariables, flagPriority, flagFileName, flagFilter, flagNoWait},
	} {
		if !f.has(own[0]) {
			continue
		}
		allowed := slices.Concat(own, []string{flagHost, flagPort, flagUserName, flagPassword})
		for _, name := range slices.Sorted(maps.Keys(f)) {
			if !slices.Contains(allowed, name) {
				return "", usageError("-%s does not go with -%s", name, own[0])
			}
		}
		return own[0], nil
	}
	return "", usageError("give one of -APPNAME, -QUERY, -REQID, -EXE and -TERMINATE")
}

// The lists of -QUERY.
const (
	queryEngines      = "RT"
	queryApplications = "APP"
	queryContexts     = "CTXS"
	queryQueue        = "QUEUE"
	queryLog          = "LOG"
	queryLoad         = "LOAD"
	queryPending      = "PENDING"
)

// cmdlQuery is the value of -QUERY: LIST[(subject)][=id[-id]].
type cmdlQuery struct {
	list, subject string
	from, to      uint64
}

func parseCmdlQuery(text string) (q cmdlQuery, err error) {
	head, ids, hasIDs := strings.Cut(text, "=")
	word, subject, hasSubject := strings.Cut(head, "(")
	subject, closed := strings.CutSuffix(subject, ")")
	list, known := token(word, queryEngines, queryApplications, queryContexts, queryQueue, queryLog, queryLoad, queryPending)
	first, last, isRange := strings.Cut(ids, "-")
	switch {
	case !known || hasSubject != closed:
		return q, usageError("-QUERY takes RT, APP, CTXS, QUEUE, LOG, LOAD or PENDING, with any subject in brackets: -QUERY=RT(reports)")
	case list == queryPending && (!hasIDs || isRange || hasSubject):
		return q, usageError("write -QUERY=PENDING=id")
	case hasIDs && list != queryLog && list != queryPending:
		return q, usageError("-QUERY=%s takes no request id", list)
	case !hasIDs:
		return cmdlQuery{list: list, subject: subject}, nil
	case !isRange:
		last = first
	}
	a, firstErr := parseID("a request", first)
	b, lastErr := parseID("a request", last)
	return cmdlQuery{list, subject, min(a, b), max(a, b)}, cmp.Or(firstErr, lastErr)
}

// splitAddress reads Magic's host/port, and also a port or a host alone.
func splitAddress(text string) (host, port string) {
	if _, err := strconv.Atoi(text); err == nil {
		return "", text
	}
	host, port, _ = strings.Cut(text, "/")
	return host, port
}
