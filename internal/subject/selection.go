package subject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// maxDrivers bounds --driver, and with it the number of cases.
const maxDrivers = 20

const maxStartTimeout = 10 * time.Minute

// Selection is the subjects that a command line chooses: built-in ones by name, drivers, and a service.
type Selection struct {
	catalogue Catalogue
	names     []string
	// named reports whether the names were given, and are not just the defaults.
	named   func() bool
	drivers []string
	// service has at most one command. leading and ready are its probes.
	service        []string
	leading, ready string
	// givenTTL returns the shortest TTL on the command line, or 0.
	givenTTL func() time.Duration
	timeout  time.Duration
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
		"give your own command this long to start (default 10s for a driver, 15s for a wrapper, 1m for a service)")
}

// ServiceFlags binds --service and its probes. givenTTL returns the shortest TTL that the user asked for, or 0.
func (s *Selection) ServiceFlags(flags *pflag.FlagSet, givenTTL func() time.Duration) {
	s.givenTTL = givenTTL
	flags.StringArrayVar(&s.service, "service", nil, "test the election of the service that this `command` starts; it is given "+words.And(servicePlaceholders))
	flags.StringVar(&s.leading, "leading", "", "a `URL` that answers 2xx, or a command that exits 0, while that copy of the service leads")
	flags.StringVar(&s.ready, "ready", "", "a `URL` or a command, as for --leading, that says when a copy is up and could take over")
}

// StartTimeout returns the value of --start-timeout.
func (s *Selection) StartTimeout() StartTimeout { return StartTimeout(s.timeout) }

// Names returns the names that the flag accepts.
func (s *Selection) Names() []string { return s.catalogue.Names() }

// Named reports whether the command line named built-in subjects.
func (s *Selection) Named() bool { return s.named() }

// HasDrivers reports whether the command line gave any, or a service.
func (s *Selection) HasDrivers() bool { return len(s.drivers)+len(s.service) > 0 }

// Resolve returns the service, the drivers, and then the built-in subjects. It starts each command once to learn
// what it is, and only then does it need the lab.
func (s *Selection) Resolve(ctx context.Context, setup runner.Setup) ([]Subject, error) {
	if len(s.drivers) > maxDrivers {
		return nil, fmt.Errorf("give --driver at most %d times", maxDrivers)
	}
	var builtIn []Subject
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
	subjects, err := s.resolveService(ctx, setup)
	if err != nil {
		return nil, err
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

func (s *Selection) resolveService(ctx context.Context, setup runner.Setup) ([]Subject, error) {
	switch {
	case len(s.service) > 1:
		return nil, errors.New("give --service once; etcdlab starts as many copies as it needs")
	case len(s.service) == 0 && s.leading+s.ready != "":
		return nil, errors.New("--leading and --ready belong to a --service")
	case len(s.service) == 0:
		return nil, nil
	}
	given, err := parseService(s.service[0], s.leading, s.ready, s.StartTimeout())
	if err != nil {
		return nil, err
	}
	if len(setup.Target.Endpoints) > 0 && !given.form.command.has("{name}") {
		return nil, errors.New("without {name}, the service would join its real election in that cluster; give it {name} as the prefix of its keys, or leave out --endpoints")
	}
	l, err := setup.Lab()
	if err != nil {
		return nil, err
	}
	subject, err := given.introduce(ctx, l, cmp.Or(s.givenTTL(), 2*time.Second))
	if err != nil {
		return nil, runner.CannotMeasure(err)
	}
	return []Subject{subject}, nil
}
