package ini

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	day     = 24 * time.Hour
	longest = 3650 * day // leaves room to add and double times without overflow
)

// span is a time in which a bare number counts in bare: seconds or minutes.
func span(p *time.Duration, bare, least time.Duration) field {
	accepts := "seconds or a time"
	if bare == time.Minute {
		accepts = "minutes or a time"
	}
	if least > 0 {
		accepts += ", at least " + formatSpan(least)
	}
	return bind(p, accepts, anyComment(), func(text string) (time.Duration, error) {
		d, err := parseSpan(strings.ToLower(text), bare)
		if err == nil && d < least {
			err = errUnaccepted
		}
		return d, err
	}, func(d time.Duration) any { return formatSpan(d) })
}

func seconds(p *time.Duration, least time.Duration) field { return span(p, time.Second, least) }

var amount = lazyRegexp(`^(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*`)

func parseSpan(text string, bare time.Duration) (time.Duration, error) {
	var total float64
	for rest := text; rest != ""; {
		match := amount().FindStringSubmatch(rest)
		unit := bare
		if match != nil && (match[0] != text || match[2] != "") {
			unit = timeUnit(match[2])
		}
		if match == nil || unit == 0 {
			return 0, fmt.Errorf("%s is not a time; write one such as 30, 1.5, 250ms, 5m or 24h", cite(text))
		}
		n, _ := strconv.ParseFloat(match[1], 64) // at worst infinite, which is refused below
		total += n * float64(unit)
		rest = rest[len(match[0]):]
	}
	if total > float64(longest) {
		return 0, fmt.Errorf("%s is more than ten years; write a shorter time", cite(text))
	}
	if 0 < total && total < float64(time.Millisecond) {
		return 0, fmt.Errorf("%s is less than 1ms; write a longer time", cite(text))
	}
	return time.Duration(math.Round(total/float64(time.Millisecond))) * time.Millisecond, nil
}

func timeUnit(word string) time.Duration {
	switch word {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	}
	return 0
}

// formatSpan uses the largest unit that gives a whole number.
func formatSpan(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	for _, word := range []string{"h", "m", "s"} {
		if unit := timeUnit(word); d%unit == 0 {
			return fmt.Sprintf("%d%s", d/unit, word)
		}
	}
	return fmt.Sprintf("%dms", d.Milliseconds())
}

const (
	sizeUnits = "KMGT"
	megabyte  = 1 << 20
	largest   = 1 << 50
)

var sizeText = lazyRegexp(`^(?:(\d+)\s*B?|(\d+(?:\.\d+)?)\s*([` + sizeUnits + `])(?:I?B)?)$`)

func size(p *int64, least int64) field {
	accepts := "a size such as 512M"
	if least > 1 {
		accepts = "a size, at least " + formatSize(least)
	}
	return bind(p, accepts, anyComment(), func(text string) (int64, error) {
		match := sizeText().FindStringSubmatch(strings.ToUpper(text))
		if match == nil {
			return 0, errUnaccepted
		}
		n, _ := strconv.ParseFloat(match[1]+match[2], 64) // at worst infinite, which is refused below
		if match[3] != "" {
			n = math.Ldexp(n, 10*(1+strings.Index(sizeUnits, match[3])))
		}
		return int64(n), unless(float64(least) <= n && n <= largest)
	}, func(n int64) any { return formatSize(n) })
}

// formatSize uses the largest unit that gives a whole number.
func formatSize(n int64) string {
	unit := ""
	for i := 0; i < len(sizeUnits) && n != 0 && n%1024 == 0; i++ {
		n, unit = n/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(n, 10) + unit
}
