package front

import (
	"reflect"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
)

type object = map[string]any

// schemas holds the JSON Schema of each of package api's structs that has been met, by name.
type schemas map[string]object

// of describes how encoding/json writes a t.
func (s schemas) of(t reflect.Type) object {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[api.Duration]():
		return object{"anyOf": []object{{"type": "string"}, {"type": "number"}}, "description": "Seconds, or a time such as 250ms"}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case t.Kind() == reflect.String:
		return object{"type": "string"}
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt() || zero.CanUint():
		return object{"type": "integer", "format": "int64"}
	case zero.CanFloat():
		return object{"type": "number"}
	case t.Kind() == reflect.Pointer:
		return object{"anyOf": []object{s.of(t.Elem()), {"type": "null"}}}
	case t.Kind() == reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case t.Kind() != reflect.Struct:
		return object{}
	case t.PkgPath() != reflect.TypeFor[api.Error]().PkgPath() || strings.Contains(t.Name(), "["):
		return s.ofStruct(t)
	}
	if s[t.Name()] == nil {
		s[t.Name()] = object{} // for a type that holds itself
		s[t.Name()] = s.ofStruct(t)
	}
	return object{"$ref": "#/components/schemas/" + t.Name()}
}

func (s schemas) ofStruct(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		if properties[name] = s.of(field.Type); !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	return object{"type": "object", "properties": properties, "required": required}
}
