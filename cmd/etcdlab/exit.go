package main

import (
	"errors"
	"syscall"

	"github.com/etcdlab/etcdlab/report"
)

type exitCode int

const (
	exitOK           exitCode = 0
	exitFinding      exitCode = 1
	exitUsage        exitCode = 2
	exitInconclusive exitCode = 3
	exitBusy         exitCode = 75 // EX_TEMPFAIL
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

// signalExit ends the program by a signal. A shell stops a loop or a script after Ctrl-C only if its child died of it.
type signalExit syscall.Signal

func (signalExit) Error() string { return "" }

// signalCode is how a shell reports a death by signal.
func signalCode(signal syscall.Signal) exitCode { return 128 + exitCode(signal) }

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
	if fatal, ok := errors.AsType[signalExit](err); ok {
		return signalCode(syscall.Signal(fatal))
	}
	return exitUsage
}
