// Package subjecttest has subjects with one mistake each, with which tests prove that a check can fail.
package subjecttest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Catalogue returns the built-in subjects and the faulty ones.
func Catalogue() subject.Catalogue { return slices.Concat(subject.BuiltIn(), faulty(), naiveLocks()) }

// Main is the TestMain of a package whose tests start victims.
func Main(m *testing.M) {
	if labtest.UsePlainServer(); !lab.IsChild() {
		labtest.Main(m)
	} else if err := subject.RunChild(Catalogue()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var queued = []subject.Ability{subject.Token, subject.Lost, subject.Cancel, subject.Concurrent, subject.FIFO}

func sound(name string) subject.Library { return subject.BuiltIn().Named(name).Form.(subject.Library) }
