// Released is built against the last release. It takes a lock, says so, and releases it when its input ends:
//
//	released ENDPOINT KIND NAME
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func main() {
	ctx, name := context.Background(), os.Args[3]
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{os.Args[1]}}))
	s := must(session.NewKeeper(client).Open(ctx, time.Minute))
	held := must(map[string]locks.Lock{
		"queue":  locks.New(s, name),
		"writer": locks.NewRW(s, name).Writer(),
		"reader": locks.NewRW(s, name).Reader(),
		"cas":    locks.NewCAS(s, name, 20*time.Millisecond),
	}[os.Args[2]].Acquire(ctx))
	fmt.Println("held")
	must(io.ReadAll(os.Stdin))
	must(0, held.Release(ctx))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
