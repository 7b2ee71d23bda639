// Command etcdlab measures and breaks etcd's locks, elections, watches and service discovery.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/subject"
)

func main() {
	if lab.IsChild() {
		if err := subject.RunChild(subject.BuiltIn()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	err := run()
	if fatal, ok := errors.AsType[signalExit](err); ok {
		dieOf(syscall.Signal(fatal))
	}
	os.Exit(int(codeOf(err)))
}

// ownSignals is the annotation of a command that handles signals itself.
const ownSignals = "own signals"

func run() error {
	root, ctx := rootCommand(), context.Background()
	if cmd, _, _ := root.Find(os.Args[1:]); cmd.Annotations[ownSignals] == "" {
		ctx = untilInterrupted()
	}
	err := root.ExecuteContext(ctx)
	if err != nil && err.Error() != "" {
		fmt.Fprintln(os.Stderr, "etcdlab:", err)
	}
	if err != nil && ctx.Err() != nil {
		return exitError{code: exitInterrupted}
	}
	return err
}

// untilInterrupted returns a context that ends with the first signal to stop. Under nohup, SIGHUP is not one.
func untilInterrupted() context.Context {
	ctx, interrupt := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		if <-signals == syscall.SIGTERM { // timeout(1) sends it twice: to us, and to our process group.
			time.AfterFunc(time.Second, func() { signal.Stop(signals) })
		} else {
			signal.Stop(signals) // A second Ctrl-C ends us at once, and the janitor tidies up.
		}
		interrupt(errors.New("interrupted"))
	}()
	return ctx
}
