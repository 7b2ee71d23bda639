package subject

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// maxDrivers bounds --driver, and with it the number of cases.
const maxDrivers = 20

const maxStartTimeout = 10 * time.Minute

// Selection is the subjects that a command line chooses: built-in ones by name, and drivers.
type Selection struct {
	catalogue Catalogue
	names     []string
	// named reports whether the names were given, and are not just the defaults.
	named   func() bool
	drivers []string
	timeout time.Duration
}

// Select returns a selection from a catalogue, which has the defaults until flags say otherwise.
func Select(catalogue Catalogue, defaults ...string) *Selection {
	return &Selection{catalogue: catalogue, names: defaults, named: func() bool { return false }}
}

// Flags binds a flag that names subjects of the catalogue, and --driver.
func (s *Selection) Flags(flags *pflag.FlagSet, name, usage string) {
	names := option.OneOf(s.catalogue.Names()...)
	for _, subject := range s.catalogue {
		if subject.Alias != "" {
			names = names.WithAlias(subject.Alias, subject.Name)
		}
	}
	flags.Var(names.List(&s.names), name, usage)
	s.named = func() bool { return flags.Changed(name) }
	flags.StringArrayVar(&s.drivers, "driver", nil, "test the lock or election behind this `command`, which is given {endpoints} and {ttl}; "+
		"built-in ones then run only if --"+name+" names them")
	flags.Var(option.Positive(option.UpTo(maxStartTimeout)).One(&s.timeout), "start-timeout",
		"how long your own command may take to start (default 10s for a driver, 15s for a wrapper)")
}

// StartTimeout returns the value of --start-timeout.
func (s *Selection) StartTimeout() StartTimeout { return StartTimeout(s.timeout) }

// Names returns the names that the flag accepts.
func (s *Selection) Names() []string { return s.catalogue.Names() }

// Named reports whether the command line named built-in subjects.
func (s *Selection) Named() bool { return s.named() }

// HasDrivers reports whether the command line gave any.
func (s *Selection) HasDrivers() bool { return len(s.drivers) > 0 }

// Resolve returns the drivers, and then the built-in subjects. It starts each driver once to learn
// what it is, and only then does it need the lab.
func (s *Selection) Resolve(ctx context.Context, setup runner.Setup) ([]Subject, error) {
	if len(s.drivers) > maxDrivers {
		return nil, fmt.Errorf("give --driver at most %d times", maxDrivers)
	}
	var builtIn, subjects []Subject
	if s.Named() || !s.HasDrivers() {
		for _, name := range s.names {
			builtIn = append(builtIn, s.catalogue.Named(name))
		}
	}
	commands := make([]template, len(s.drivers))
	for i, text := range s.drivers {
		var err error
		if commands[i], err = parseTemplate("--driver", text, driverPlaceholders); err != nil {
			return nil, err
		}
	}
	for i, text := range s.drivers {
		l, err := setup.Lab()
		if err != nil {
			return nil, err
		}
		subject, err := introduceDriver(ctx, l, text, commands[i], s.StartTimeout())
		if err != nil {
			return nil, runner.CannotMeasure(err)
		}
		// Results are matched by name, also across files, so a driver never gets a built-in subject's.
		if slices.Concat(BuiltIn(), s.catalogue).has(subject.Name) {
			subject.Name += report.DriverSuffix
		}
		if slices.ContainsFunc(subjects, func(other Subject) bool { return other.Name == subject.Name }) {
			return nil, fmt.Errorf("two drivers are called %s, so their results could not be told apart; change the name in a driver's ready line", subject.Name)
		}
		subjects = append(subjects, subject)
	}
	return append(subjects, builtIn...), nil
}
