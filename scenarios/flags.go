package scenarios

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const (
	maxTTL = time.Hour
	// maxListed bounds a comma list, and with it the number of combinations.
	maxListed = 20
)

// Kind is a type of flag value: its name in the help, and how to read and check it.
type Kind[T comparable] struct {
	name  string
	parse func(string) (T, error)
}

// Between is a whole number in a range.
func Between(least, most int) Kind[int] {
	return Kind[int]{"number", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return n, nil
	}}
}

func upTo(most time.Duration) Kind[time.Duration] {
	return Kind[time.Duration]{"duration", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 || d > most {
			return 0, fmt.Errorf("want a duration with a unit, such as 5ms or 3s, from 0 to %v", most)
		}
		return d, nil
	}}
}

func positive(k Kind[time.Duration]) Kind[time.Duration] {
	return Kind[time.Duration]{k.name, func(text string) (time.Duration, error) {
		d, err := k.parse(text)
		if err == nil && d == 0 {
			err = errors.New("want a duration above zero")
		}
		return d, err
	}}
}

func decimal(least, most float64) Kind[float64] {
	return Kind[float64]{"number", func(text string) (float64, error) {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(least <= n && n <= most) {
			return 0, fmt.Errorf("want a number from %g to %.0f", least, most)
		}
		return n, nil
	}}
}

// TTL is a lease's time to live. A bare number means seconds.
var TTL = Kind[time.Duration]{"ttl", func(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	ttl, err := time.ParseDuration(text)
	switch {
	case err != nil || ttl <= 0 || ttl > maxTTL:
		return 0, fmt.Errorf("want a TTL such as 5s, above zero and at most %v", maxTTL)
	case ttl%time.Second != 0:
		return 0, fmt.Errorf("etcd grants TTLs in whole seconds only; use %v", ttl.Truncate(time.Second)+time.Second)
	}
	return ttl, nil
}}

// Members is the size of a cluster.
var Members = Kind[int]{"number", func(text string) (int, error) {
	if _, err := oneOf("1", "3", "5").parse(text); err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}}

func oneOf[T ~string](valid ...T) Kind[T] {
	return Kind[T]{"name", func(text string) (T, error) {
		if !slices.Contains(valid, T(text)) {
			return "", errors.New("want one of " + join(valid, ", "))
		}
		return T(text), nil
	}}
}

// One binds a flag that takes a single value.
func (k Kind[T]) One(into *T) pflag.Value { return single[T]{k, into} }

// List binds a flag that takes a comma list. It may be repeated; a value counts once.
func (k Kind[T]) List(into *[]T) pflag.Value { return &list[T]{Kind: k, into: into} }

type single[T comparable] struct {
	Kind[T]
	into *T
}

func (s single[T]) Type() string   { return s.name }
func (s single[T]) String() string { return fmt.Sprint(*s.into) }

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
func (l *list[T]) String() string { return join(*l.into, ",") }

func (l *list[T]) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		value, err := l.parse(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		if !slices.Contains(l.given, value) {
			l.given = append(l.given, value)
		}
		if len(l.given) > maxListed {
			return fmt.Errorf("want at most %d values", maxListed)
		}
	}
	*l.into = l.given
	return nil
}

func join[T any](values []T, separator string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return strings.Join(texts, separator)
}

func lockFlag(flags *pflag.FlagSet, into *[]subjectName) {
	valid := lockFamily.names()
	flags.Var(oneOf(valid...).List(into), "lock", "any of "+join(valid, ", ")+"; mutex is etcd's own")
}

func ttlFlag(flags *pflag.FlagSet, into *[]time.Duration) {
	flags.Var(TTL.List(into), "ttl", "time to live of the sessions' leases, in whole seconds")
}
