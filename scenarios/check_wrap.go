package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/lab"
)

// chooseSubjects gives each wrap subject its command. With --wrap, the others run only if they are named.
func (c *Check) chooseSubjects() (chosen []subject, err error) {
	wrappers, err := c.wrappers()
	if err != nil {
		return nil, err
	}
	for _, s := range subjects {
		named, place := slices.Contains(c.subjects, s.title()), slices.Index(wrapFamily.names(), s.name)
		switch {
		case place < 0:
			if named || len(c.subjects)+len(wrappers) == 0 {
				chosen = append(chosen, s)
			}
		case place < len(wrappers):
			s.wrapper = &wrappers[place]
			if len(wrappers) == 2 {
				s.other = &wrappers[1-place]
			}
			chosen = append(chosen, s)
		case named:
			return nil, fmt.Errorf("the subject %s needs a command; give it with --wrap", s.name)
		}
	}
	return chosen, nil
}

func (c *Check) wrappers() (wrappers []wrapper, err error) {
	switch {
	case len(c.templates) > len(wrapFamily.names()):
		return nil, errors.New("give --wrap once, or twice to see whether two locks exclude each other")
	case len(c.tokenEnvs) > len(c.templates):
		return nil, errors.New("each --token-env belongs to a --wrap")
	case len(c.templates) > 0 && c.Soaks():
		return nil, errors.New("a wrapper cannot be soaked; leave out one of --soak and --wrap")
	case len(c.templates) < 2 && slices.Contains(c.traps, mixedTrap.name):
		return nil, errors.New("the trap mixed needs two locks; give --wrap twice")
	}
	for i, template := range c.templates {
		w, err := parseWrapper(template)
		if err != nil {
			return nil, err
		}
		if len(c.tokenEnvs) > 0 {
			w.tokenEnv = c.tokenEnvs[min(i, len(c.tokenEnvs)-1)]
		}
		if strings.ContainsAny(w.tokenEnv, "$= ") {
			return nil, errors.New("--token-env wants the bare name of a variable, such as ETCD_LOCK_REV")
		}
		wrappers = append(wrappers, w)
	}
	return wrappers, nil
}

// rehearse keeps a wrapper that cannot work at all from being taken for one that finds the lock busy.
func (c *Check) rehearse(ctx context.Context, l *lab.Lab, chosen []subject) error {
	for _, s := range chosen {
		if s.wrapper != nil {
			if err := s.wrapper.rehearse(ctx, l, c.ttl); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
