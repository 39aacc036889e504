package ini

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"

	"github.com/mrb-broker/mrb/filters"
)

// A field joins a key to its place in Config.
type field struct {
	accepts string // completes "write ..." in errors, and stands in the manual
	secret  bool
	comment *regexp.Regexp          // what is cut from the value, unless it is secret
	set     func(text string) error // never given ""; may return a caution
	get     func() any              // a bool, an int, a string or a []string
}

// errUnaccepted stands for a message that gives the value and what the field accepts.
var errUnaccepted = errors.New("unaccepted")

func (f field) value(written string, c *Config) (string, error) {
	if f.secret {
		return c.password(written)
	}
	if f.comment == nil { // a list that minds its own quotes and comment
		if written = trim(tidy(written)); isComment(written) {
			return "", nil
		}
		return written, legible(written)
	}
	if f.comment == anyComment() { // a number or a keyword, which an input method may have typed full-width
		written = width.Fold.String(written)
	}
	return plainValue(written, f.comment)
}

// bind makes the field of a type from its two conversions. A value that parse refuses leaves *p alone.
func bind[T any](p *T, accepts string, comment *regexp.Regexp, parse func(string) (T, error), show func(T) any) field {
	return field{
		accepts: accepts,
		comment: comment,
		get:     func() any { return show(*p) },
		set: func(text string) error {
			value, err := parse(text)
			if !refuses(err) {
				*p = value
			}
			return err
		},
	}
}

func asIs[T any](value T) any { return value }

func unless(ok bool) error {
	if ok {
		return nil
	}
	return errUnaccepted
}

func parseFlag(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes", "true", "on", "1":
		return true, nil
	case "n", "no", "false", "off", "0":
		return false, nil
	}
	return false, errUnaccepted
}

// letter gives Y or N for any spelling of a flag, and other text in upper case.
func letter(text string) string {
	on, err := parseFlag(text)
	if err != nil {
		return strings.ToUpper(text)
	}
	return formatValue(on)
}

func isNone(text string) bool { return letter(text) == "N" || strings.EqualFold(text, "none") }

func flag(p *bool) field { return bind(p, "Y or N", anyComment(), parseFlag, asIs) }

const noLimit = math.MaxInt32

func number(p *int, least, most int) field {
	accepts := fmt.Sprintf("a whole number from %d to %d", least, most)
	if most == noLimit {
		accepts = fmt.Sprintf("a whole number, %d or more", least)
	}
	return bind(p, accepts, anyComment(), func(text string) (int, error) { return parseNumber(text, least, most) }, asIs)
}

var grouped = lazyRegexp(`^\d{1,3}([,.' _]\d{3})+$`)

func parseNumber(text string, least, most int) (int, error) {
	if grouped().MatchString(text) {
		return 0, fmt.Errorf("%s has a separator, which could mark thousands or a fraction; write digits only", cite(text))
	}
	n, err := strconv.Atoi(text)
	return n, unless(err == nil && least <= n && n <= most)
}

// choice ignores case, and the hyphen of a name such as SHA-256.
func choice[S ~string](p *S, options ...S) field {
	return bind(p, oneOf(options...), anyComment(), func(text string) (S, error) {
		text = strings.ReplaceAll(text, "-", "")
		i := slices.IndexFunc(options, func(option S) bool {
			return strings.EqualFold(string(option), text) || string(option) == letter(text)
		})
		if i < 0 {
			return "", errUnaccepted
		}
		return options[i], nil
	}, func(value S) any { return string(value) })
}

func sticky(p *bool) field {
	return bind(p, "cookie or none", anyComment(), func(text string) (bool, error) {
		return !isNone(text), unless(isNone(text) || strings.EqualFold(text, "cookie"))
	}, func(on bool) any {
		if on {
			return "cookie"
		}
		return "none"
	})
}

// matching takes text that fits pattern, in the form that canonical gives it.
func matching(p *string, accepts, pattern string, canonical func(string) string) field {
	return bind(p, accepts, spaceComment(), func(text string) (string, error) {
		text = canonical(text)
		return text, unless(regexp.MustCompile(pattern).MatchString(text))
	}, asIs)
}

func facility(p *string) field {
	return matching(p, "daemon, user, local0 to local7, or none", `^(daemon|user|local[0-7]|)$`, func(text string) string {
		if isNone(text) {
			return ""
		}
		return strings.ToLower(text)
	})
}

func engineID(p *string) field {
	return matching(p, "5 to 32 bytes in hex", `^([0-9a-f]{2}){5,32}$`, func(text string) string {
		return strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(text, ":", "")), "0x")
	})
}

func urlPath(p *string) field {
	return matching(p, "a path such as /healthz", `^/[^\s#]*$`, trim)
}

// A semicolon before a parameter, as in "text/plain ; charset=utf-8", starts no comment.
var mediaComment = lazyRegexp(`(^|\s+)(#.*|;[^=]*)$`)

func mediaType(p *string) field {
	f := matching(p, "a media type such as application/pdf", `^[\w.+-]+/[\w.+-]+(\s*;\s*[\w-]+=[ -~]+)?$`, trim)
	f.comment = mediaComment()
	return f
}

var (
	strayQuote    = lazyRegexp("^[\"'`“„”‘]|[\"”]$")
	errStrayQuote = errors.New("has a stray quote or backtick; put one pair of double quotes around the value, or none")
)

// unbroken refuses the quotes that are left when a pair was not closed.
func unbroken(text string) error {
	if strayQuote().MatchString(text) {
		return errStrayQuote
	}
	return nil
}

func label(p *string) field {
	return bind(p, "a name", spaceComment(), func(text string) (string, error) { return compose(text), unbroken(text) }, asIs)
}

const mask = "********"

var errMask = errors.New("is the mask that mrb check prints; put the real value back")

func secret(p *string, shortest int) field {
	accepts := "text"
	if shortest > 1 {
		accepts = fmt.Sprintf("%d characters or more", shortest)
	}
	f := bind(p, accepts, nil, func(text string) (string, error) {
		switch {
		case text == mask:
			return "", errMask
		case len(text) < shortest:
			return "", errors.New("is too short; write " + accepts)
		}
		return text, nil
	}, asIs)
	f.secret = true
	return f
}

func shares(p *filters.List) field {
	return bind(p, "name:40% | other:10%, or none", spaceComment(), func(text string) (filters.List, error) {
		if isNone(text) {
			return nil, nil
		}
		list, trimmed, err := filters.Parse(compose(text))
		switch {
		case strings.Contains(text, "="): // filters.Parse would quote what follows
			return nil, errUnaccepted
		case trimmed:
			err = caution(fmt.Sprintf("the percentages add up to more than 100, so they are cut to %s", list))
		}
		return list, err
	}, func(list filters.List) any {
		if len(list) == 0 {
			return "none"
		}
		return list.String()
	})
}
