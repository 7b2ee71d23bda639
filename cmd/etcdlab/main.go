// Command etcdlab measures and breaks etcd's locks, elections, watches and service discovery.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/lab"
)

func main() {
	if lab.IsChild() {
		if err := lab.RunChild(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(int(run()))
}

func run() exitCode {
	ctx, interrupt := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, interrupts()...)
	go func() {
		<-signals
		signal.Stop(signals) // a second Ctrl-C ends us at once, and the janitor tidies up
		interrupt(errors.New("interrupted"))
	}()

	err := rootCommand().ExecuteContext(ctx)
	if exit, ok := errors.AsType[jobExit](err); ok {
		return exitCode(exit)
	}
	if err != nil && err.Error() != "" {
		fmt.Fprintln(os.Stderr, "etcdlab:", err)
	}
	if err != nil && ctx.Err() != nil {
		return exitInterrupted
	}
	return codeOf(err)
}

// interrupts are the signals that end a command. Under nohup, SIGHUP is none.
func interrupts() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}
