package main

import (
	"errors"
	"fmt"

	"github.com/etcdlab/etcdlab/report"
)

type exitCode int

const (
	exitOK           exitCode = 0
	exitFinding      exitCode = 1
	exitUsage        exitCode = 2
	exitInconclusive exitCode = 3
	exitCannotRun    exitCode = 126
	exitNotFound     exitCode = 127
	exitInterrupted  exitCode = 130
)

// exitError ends the program with a code. Any other error is wrong usage, as all of cobra's are.
type exitError struct {
	code    exitCode
	message string // empty if the output has said it all
}

func (e exitError) Error() string { return e.message }

// jobExit is the exit code of the command that lock ran, which becomes ours whatever signal came.
type jobExit int

func (e jobExit) Error() string { return fmt.Sprint("exit status ", int(e)) }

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
