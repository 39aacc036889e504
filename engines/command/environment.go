package command

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/engine"
)

// inherited returns the engine's variables without the broker's credentials.
func inherited(env []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.EqualFold(name, api.EnvToken) || strings.EqualFold(name, api.EnvPassword)
	})
}

// environment returns a run's variables. Of two with one name os/exec keeps the
// last, so no header replaces a variable that the operator set.
func environment(r *engine.Request, base []string) ([]string, error) {
	path, query, _ := strings.Cut(r.URI(), "?")
	pathInfo, err := url.PathUnescape(path)
	if err != nil || strings.ContainsRune(pathInfo+query, 0) {
		return nil, errors.New("the program's path holds a zero byte, or a % without two hex digits after it")
	}
	headers := headerVariables(r.Header)
	contentType, forwarded, host := headers["HTTP_CONTENT_TYPE"], headers["HTTP_X_FORWARDED_FOR"], url.URL{Host: headers["HTTP_HOST"]}
	delete(headers, "HTTP_CONTENT_TYPE")
	delete(headers, "HTTP_CONTENT_LENGTH")
	delete(headers, "HTTP_PROXY") // HTTP libraries would take it for the proxy to use

	var env []string
	for name, value := range headers {
		env = append(env, name+"="+value)
	}
	return append(append(env, base...),
		"REQUEST_METHOD="+r.Method(),
		"REQUEST_URI="+r.URI(),
		"SCRIPT_NAME="+headers["HTTP_X_FORWARDED_PREFIX"],
		"PATH_INFO="+pathInfo,
		"QUERY_STRING="+query,
		"CONTENT_TYPE="+contentType,
		"CONTENT_LENGTH="+strconv.FormatInt(r.Size, 10),
		"REMOTE_ADDR="+strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:]),
		"SERVER_NAME="+host.Hostname(),
		"MRB_REQUEST_ID="+strconv.FormatUint(r.ID, 10),
	), nil
}

// headerVariables leaves out each name with more than letters, digits and hyphens,
// since X_User would pass for X-User.
func headerVariables(h api.Header) map[string]string {
	variables := map[string]string{}
	for rawName, value := range h.All() {
		name := strings.ToUpper(string(rawName))
		if strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-") != "" {
			continue
		}
		name = "HTTP_" + strings.ReplaceAll(name, "-", "_")
		joined, repeated := variables[name]
		switch {
		case repeated && name == "HTTP_COOKIE":
			joined += "; "
		case repeated:
			joined += ", "
		}
		variables[name] = joined + string(value)
	}
	return variables
}
