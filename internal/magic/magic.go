// Package magic translates the parameters of Magic's web and command-line
// requesters into an ordinary request.
package magic

import (
	"fmt"
	"net/url"
	"strings"
)

// The reserved names, which an engine never sees.
const (
	AppName    = "APPNAME"
	PrgName    = "PRGNAME"
	Arguments  = "ARGUMENTS"
	Priority   = "PRIORITY"
	User       = "USER"
	Pass       = "PASS"
	Context    = "CTX"
	EndContext = "TRMCTX"
)

// Param is one decoded parameter.
type Param struct{ Name, Value string }

// Request is what a list of parameters asks for. What was not given is empty.
type Request struct {
	Application, Program              string
	Priority, Context, User, Password string
	EndContext                        bool
	Params                            []Param // for the engine, in order
}

// Path is the percent-encoded path that the engine sees.
func (r Request) Path() string {
	return (&url.URL{Path: "/" + strings.TrimPrefix(r.Program, "/")}).EscapedPath()
}

// ReadFile gives the bytes of the file that a -B value names.
type ReadFile func(path string) ([]byte, error)

// Translate takes the reserved names out of a web requester's parameters, and
// puts MGARG0, MGARG1..n and MGARGTYPES in the place of ARGUMENTS. It reads no file.
func Translate(params []Param) (Request, error) { return TranslateLocal(params, nil) }

// TranslateLocal is Translate for the command line, where a -B value stands for a file's bytes.
func TranslateLocal(params []Param, read ReadFile) (Request, error) {
	var r Request
	reserved := map[string]string{}
	for _, p := range params {
		switch name := strings.ToUpper(p.Name); name {
		case AppName, PrgName, Arguments, Priority, User, Pass, Context, EndContext:
			earlier, repeated := reserved[name]
			if repeated && earlier != p.Value {
				return Request{}, fmt.Errorf("%s is given twice, with different values; give it once", name)
			}
			if reserved[name] = p.Value; name == Arguments && !repeated {
				arguments, err := expandArguments(p.Value, read)
				if err != nil {
					return Request{}, err
				}
				r.Params = append(r.Params, arguments...)
			}
		default:
			if strings.HasPrefix(name, argumentPrefix) {
				return Request{}, fmt.Errorf("the parameter %.40q is made from ARGUMENTS; pass its value there", p.Name)
			}
			r.Params = append(r.Params, p)
		}
	}
	r.Application, r.Program = reserved[AppName], reserved[PrgName]
	r.Priority, r.User, r.Password = reserved[Priority], reserved[User], reserved[Pass]
	r.Context, r.EndContext = reserved[Context], strings.EqualFold(reserved[EndContext], "Y")
	return r, nil
}

// ParseQuery decodes a query or a form, and keeps its order. Its error quotes no value.
func ParseQuery(raw []byte) ([]Param, error) {
	var params []Param
	for pair := range strings.SplitSeq(string(raw), "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		decodedName, nameErr := url.QueryUnescape(name)
		decodedValue, valueErr := url.QueryUnescape(value)
		if nameErr != nil || valueErr != nil {
			return nil, fmt.Errorf("parameter %d has a %% without two hex digits after it; write a plain %% as %%25", len(params)+1)
		}
		params = append(params, Param{decodedName, decodedValue})
	}
	return params, nil
}

// Encode is the reverse of ParseQuery.
func Encode(params []Param) string {
	pairs := make([]string, len(params))
	for i, p := range params {
		pairs[i] = url.QueryEscape(p.Name) + "=" + url.QueryEscape(p.Value)
	}
	return strings.Join(pairs, "&")
}
