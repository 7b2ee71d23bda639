package main

import (
	"errors"

	"github.com/etcdlab/etcdlab/report"
)

type exitCode int

const (
	exitOK           exitCode = 0
	exitFinding      exitCode = 1
	exitUsage        exitCode = 2
	exitInconclusive exitCode = 3
	exitInterrupted  exitCode = 130
)

// exitError ends the program with a code. Any other error is wrong usage, as all of cobra's are.
type exitError struct {
	code    exitCode
	message string // empty if the output has said it all
}

func (e exitError) Error() string { return e.message }

func cannotMeasure(err error) error { return exitError{exitInconclusive, err.Error()} }

// exitFor returns nil for an outcome that is as expected.
func exitFor(outcome report.Outcome, message string) error {
	switch outcome {
	case report.Finding:
		return exitError{exitFinding, message}
	case report.Inconclusive:
		return exitError{exitInconclusive, message}
	default:
		return nil
	}
}

func codeOf(err error) exitCode {
	if err == nil {
		return exitOK
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitUsage
}
