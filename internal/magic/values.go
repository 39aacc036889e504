package magic

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	argumentPrefix = "MGARG"
	maxArguments   = 1000 // a comma grows tenfold on its way to the engine
	digits         = "0123456789"
)

func expandArguments(list string, read ReadFile) ([]Param, error) {
	if strings.Count(list, ",")-strings.Count(list, `\,`) >= maxArguments {
		return nil, fmt.Errorf(`ARGUMENTS holds more than %d values; write a comma inside a value as \,`, maxArguments)
	}
	items := splitList(list)
	params := []Param{{argumentPrefix + "0", strconv.Itoa(len(items))}}
	types := make([]byte, len(items))
	for i, item := range items {
		letter, value, err := typedValue(item, read)
		if err != nil {
			return nil, fmt.Errorf("value %d of ARGUMENTS: %w", i+1, err)
		}
		types[i] = letter
		params = append(params, Param{argumentPrefix + strconv.Itoa(i+1), value})
	}
	return append(params, Param{argumentPrefix + "TYPES", string(types)}), nil
}

// Variables reads the command line's list of name=value pairs, whose values take type prefixes.
func Variables(list string, read ReadFile) ([]Param, error) {
	var params []Param
	for i, item := range splitList(list) {
		name, typed, found := strings.Cut(item, "=")
		if !found || name == "" {
			return nil, fmt.Errorf(`item %d of VARIABLES is not name=value; write a comma inside a value as \,`, i+1)
		}
		_, value, err := typedValue(typed, read)
		if err != nil {
			return nil, fmt.Errorf("variable %q: %w", name, err)
		}
		params = append(params, Param{name, value})
	}
	return params, nil
}

// splitList splits at commas. A backslash is special only before one, so Windows paths survive.
func splitList(list string) (items []string) {
	if list == "" {
		return nil
	}
	start := 0
	for i := range len(list) + 1 {
		if i == len(list) || list[i] == ',' && !strings.HasSuffix(list[:i], `\`) {
			items = append(items, strings.ReplaceAll(list[start:i], `\,`, ","))
			start = i + 1
		}
	}
	return items
}

// typedValue takes off and checks a type prefix. Numbers keep their spelling, leading zeros too.
func typedValue(item string, read ReadFile) (letter byte, value string, err error) {
	if len(item) < 2 || item[0] != '-' {
		return 'A', item, nil
	}
	letter, value = item[1], item[2:]
	wanted := ""
	switch letter {
	case 'A':
	case 'N':
		if number := strings.TrimLeft(value, "+-"); number == "" || len(value) > len(number)+1 || strings.Trim(number, digits) != "" {
			wanted = "an integer"
		}
	case 'D', 'F':
		if _, err := strconv.ParseFloat(value, 64); err != nil || strings.Trim(value, digits+"+-.eE") != "" {
			wanted = "a number"
		}
	case 'L':
		if value = strings.ToUpper(value); value != "TRUE" && value != "FALSE" {
			wanted = "TRUE or FALSE"
		}
	case 'U':
		if value != "" {
			wanted = "nothing"
		}
	case 'B':
		if read == nil {
			return 0, "", errors.New("-B names a file, which only the command line can read; send its content as a parameter")
		}
		content, err := read(value)
		return letter, string(content), err
	default:
		return 'A', item, nil
	}
	if wanted != "" {
		return 0, "", fmt.Errorf("-%c must be followed by %s; put -A before a text", letter, wanted)
	}
	return letter, value, nil
}
