// Package option has the kinds of value that flags take. Each refuses a wrong one, and says what it wants.
package option

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

const (
	// MaxTTL is far above any that a lock should have.
	MaxTTL = time.Hour
	// maxListed bounds a comma list, and with it the number of combinations.
	maxListed = 20
)

// Kind is a type of flag value: its name in the help, and how to read and check it.
type Kind[T comparable] struct {
	name  string
	parse func(string) (T, error)
	// choices are all the valid values, if they are few.
	choices []string
}

// Choices is for a shell's completion.
func (k Kind[T]) Choices() []string { return k.choices }

// Between is a whole number in a range.
func Between(least, most int) Kind[int] {
	return Kind[int]{name: "number", parse: func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
		}
		return n, nil
	}}
}

// parseDuration is how every flag reads one: as Go writes it, or as a bare number of seconds.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(text)
}

// UpTo is a duration.
func UpTo(most time.Duration) Kind[time.Duration] {
	return Kind[time.Duration]{name: "duration", parse: func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err != nil || d < 0 || d > most {
			return 0, fmt.Errorf("give a duration from 0 to %v, such as 500ms or 1s; a bare number means seconds", most)
		}
		return d, nil
	}}
}

// Positive also refuses zero.
func Positive(k Kind[time.Duration]) Kind[time.Duration] {
	return Kind[time.Duration]{name: k.name, parse: func(text string) (time.Duration, error) {
		d, err := k.parse(text)
		if err == nil && d == 0 {
			err = errors.New("give a duration above zero")
		}
		return d, err
	}}
}

// Decimal is a number in a range.
func Decimal(least, most float64) Kind[float64] {
	return Kind[float64]{name: "number", parse: func(text string) (float64, error) {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(least <= n && n <= most) {
			return 0, fmt.Errorf("give a number from %g to %.0f", least, most)
		}
		return n, nil
	}}
}

// TTL is a lease's time to live.
var TTL = Kind[time.Duration]{name: "ttl", parse: func(text string) (time.Duration, error) {
	ttl, err := parseDuration(text)
	switch {
	case err != nil || ttl <= 0 || ttl > MaxTTL:
		return 0, fmt.Errorf("give a TTL such as 5s, above zero and at most %v", MaxTTL)
	case ttl%time.Second != 0:
		return 0, fmt.Errorf("etcd grants TTLs in whole seconds only; use %v", ttl.Truncate(time.Second)+time.Second)
	}
	return ttl, nil
}}

// Bytes is a size. It must have a unit, since a bare number could be meant as a percentage.
var Bytes = Kind[int64]{name: "size", parse: func(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > humanize.PiByte || !strings.HasSuffix(strings.ToUpper(text), "B") {
		return 0, errors.New("give a size with a unit, such as 500MiB or 2GB")
	}
	return int64(n), nil
}}

// OneOf is any of a few values, written as they print.
func OneOf[T comparable](valid ...T) Kind[T] {
	choices := texts(valid)
	return Kind[T]{name: "value", choices: choices, parse: func(text string) (value T, err error) {
		i := slices.Index(choices, text)
		if i < 0 {
			return value, errors.New("give one of " + strings.Join(choices, ", "))
		}
		return valid[i], nil
	}}
}

// WithAlias also accepts another word for a value, without offering it.
func (k Kind[T]) WithAlias(alias string, value T) Kind[T] {
	parse := k.parse
	k.parse = func(text string) (T, error) {
		if text == alias {
			return value, nil
		}
		return parse(text)
	}
	return k
}

// One binds a flag that takes a single value.
func (k Kind[T]) One(into *T) pflag.Value { return single[T]{k, into} }

// List binds a flag that takes a comma list. It may be repeated; a value counts once.
func (k Kind[T]) List(into *[]T) pflag.Value { return &list[T]{Kind: k, into: into} }

type single[T comparable] struct {
	Kind[T]
	into *T
}

func (s single[T]) Type() string { return s.name }

// String is empty for a zero, so that the help shows no default for a flag that has none.
func (s single[T]) String() string {
	if *s.into == *new(T) {
		return ""
	}
	return fmt.Sprint(*s.into)
}

func (s single[T]) Set(text string) (err error) {
	*s.into, err = s.parse(strings.TrimSpace(text))
	return err
}

type list[T comparable] struct {
	Kind[T]
	into  *[]T
	given []T
}

func (l *list[T]) Type() string   { return l.name + "s" }
func (l *list[T]) String() string { return strings.Join(texts(*l.into), ",") }

func (l *list[T]) Set(text string) error {
	if strings.HasSuffix(text, ",") {
		return errors.New("the list ends with a comma; write it without spaces")
	}
	for item := range strings.SplitSeq(text, ",") {
		value, err := l.parse(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		if !slices.Contains(l.given, value) {
			l.given = append(l.given, value)
		}
		if len(l.given) > maxListed {
			return fmt.Errorf("give at most %d values", maxListed)
		}
	}
	*l.into = l.given
	return nil
}

func texts[T any](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return texts
}
