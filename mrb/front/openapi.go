package front

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
)

// This file describes the endpoints in OpenAPI 3.1.

// usage is what an endpoint takes and gives.
type usage struct {
	summary     string
	query       []string // names that queryParameter knows
	body, reply reflect.Type
	status      int
	mediaType   string // of a reply that is not JSON
	carries     cargo
	category    audit.Category // of one that changes something
	lasts       bool           // it goes on only while its caller has the right
	// quick begins the operation without a goroutine of its own, or reports that it cannot.
	quick func(*Front, *operation) bool
}

// cargo is what a request's body holds beyond a few parameters.
type cargo uint8

const (
	oneMessage cargo = iota + 1
	manyMessages
)

func streams(mediaType, summary string, query ...string) usage {
	return usage{summary: summary, query: query, mediaType: mediaType, status: http.StatusOK}
}

func (u usage) audited(as audit.Category) usage {
	u.category = as
	return u
}

func (u usage) lasting() usage {
	u.lasts = true
	return u
}

func (u usage) carrying(c cargo) usage {
	u.carries = c
	return u
}

func (u usage) publishes(to destination) usage {
	u.quick = to.quick
	return u.carrying(oneMessage).audited(audit.Messages)
}

func gives[Reply any](summary string, query ...string) usage {
	return usage{summary: summary, query: query, reply: reflect.TypeFor[Reply](), status: http.StatusOK}
}

func lists[Item any](summary string, query ...string) usage {
	return gives[api.Page[Item]](summary, append([]string{"application", "limit", "cursor"}, query...)...)
}

func (u usage) takes(body any) usage {
	u.body = reflect.TypeOf(body)
	return u
}

func (u usage) accepted() usage {
	u.status = http.StatusAccepted
	return u
}

// startBody is what Front.start decodes.
type startBody struct {
	Arguments []string `json:"arguments,omitempty"`
}

func queryParameter(name string) object {
	p := map[string]struct{ kind, meaning string }{
		"application": {"string", "Only this application"},
		"limit":       {"integer", "The most items on a page, from 1 to " + strconv.Itoa(maxLimit)},
		"cursor":      {"string", "The last page's next"},
		"engine":      {"integer", "Only the engine with this id"},
		"status":      {"string", "Only completed, failed or cleared requests"},
		"from":        {"integer", "The lowest request id"},
		"to":          {"integer", "The highest request id"},
		"wait":        {"string", "How long to wait while there is nothing, such as 30s"},
		"max":         {"integer", "The most messages to take; 1 by default"},
		"window":      {"integer", "The most messages that are pushed and not yet settled"},
		"timeout":     {"string", "The time that running requests get, such as 30s"},
	}[name]
	return object{"name": name, "in": "query", "description": p.meaning, "schema": object{"type": p.kind}}
}

func whoMay(right access.Right) string {
	return map[access.Right]string{
		access.Public:     "For anyone.",
		access.Read:       "For the users query and supervisor.",
		access.ReadOwn:    "For the users query and supervisor. Any other name and password see the requests that were sent with them.",
		access.ChangeOwn:  "For the user supervisor, or the name and password that the request was sent with.",
		access.Control:    "For the user supervisor.",
		access.ReadQueues: "For the users query and supervisor. A group's member sees its own. Without groups, for spawned engines too.",
		access.UseQueues:  "For the user supervisor, and for the member that made it. Without groups, for spawned engines too.",
		access.MakeQueues: "For the user supervisor, and for members with CanSubscribe. Without groups, for spawned engines too.",
		access.Send:       "For the user supervisor, and for members with CanPublish or CanDeliver. Without groups, for spawned engines too.",
	}[right]
}

func (f *Front) openAPI(*operation) (any, error) {
	named, paths := schemas{}, map[string]object{}
	for _, e := range f.inside.list {
		if paths[e.path] == nil {
			paths[e.path] = object{}
		}
		paths[e.path][strings.ToLower(e.method)] = e.openAPI(named)
	}
	return object{
		"openapi": "3.1.0",
		"info":    object{"title": "mrb", "version": "1", "description": "Queries and control, on the port after BrokerPort; /messages is on both. A local caller needs no password where none is set."},
		"paths":   paths,
		"components": object{
			"schemas":         named,
			"securitySchemes": object{"basic": object{"type": "http", "scheme": "basic"}},
		},
	}, nil
}

func (e *endpoint) openAPI(named schemas) object {
	content := func(mediaType string, t reflect.Type) object { return object{mediaType: object{"schema": named.of(t)}} }
	text := object{"schema": object{"type": "string"}}
	reply := object{e.mediaType: text}
	if e.reply != nil {
		reply = content("application/json", e.reply)
	}
	parameters := []object{}
	if _, rest, ok := strings.Cut(e.path, "{"); ok {
		name, _, _ := strings.Cut(rest, "}")
		schema := object{"type": "integer"}
		if name == "name" {
			schema["type"] = "string"
		}
		parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": schema})
	}
	for _, name := range e.query {
		parameters = append(parameters, queryParameter(name))
	}
	op := object{
		"summary": e.summary, "description": whoMay(e.right), "parameters": parameters,
		"responses": object{
			strconv.Itoa(e.status): object{"description": http.StatusText(e.status), "content": reply},
			"default":              object{"description": "An error of the broker's", "content": content(api.ProblemType, reflect.TypeFor[api.Error]())},
		},
	}
	if e.right != access.Public {
		op["security"] = []object{{"basic": []string{}}, {}}
	}
	if e.body != nil {
		op["requestBody"] = object{"content": content("application/json", e.body)}
	} else if e.carries == oneMessage {
		op["requestBody"] = object{"content": object{"*/*": text}}
	}
	return op
}
