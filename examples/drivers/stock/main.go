// Command stock is a driver for the Mutex of etcd's own concurrency package.
//
//	go build -o stock-driver ./examples/drivers/stock
//	etcdlab check --driver './stock-driver {endpoints} {ttl}'
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/driver"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: stock-driver HOST:PORT,... TTL")
	}
	if err := run(strings.Split(os.Args[1], ","), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(endpoints []string, seconds string) error {
	ttl, err := strconv.Atoi(seconds)
	if err != nil {
		return err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer client.Close()
	open := func() (*concurrency.Session, error) { return concurrency.NewSession(client, concurrency.WithTTL(ttl)) }
	current, err := open()
	if err != nil {
		return err
	}

	// A session that has ended stays so, and the next acquisition needs a new one.
	var mu sync.Mutex
	live := func() (*concurrency.Session, error) {
		mu.Lock()
		defer mu.Unlock()
		if current.Ctx().Err() != nil {
			next, err := open()
			if err != nil {
				return nil, err
			}
			current = next
		}
		return current, nil
	}
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		_ = current.Close() // Its lease expires anyway.
	}()

	return driver.Serve(driver.Lock{
		Name:      "go-mutex",
		Abilities: []driver.Ability{driver.Token, driver.Lost, driver.Cancel, driver.Concurrent, driver.FIFO},
		Acquire: func(ctx context.Context, name string) (driver.Held, error) {
			session, err := live()
			if err != nil {
				return driver.Held{}, err
			}
			mutex := concurrency.NewMutex(session, name)
			if err := mutex.Lock(ctx); err != nil {
				return driver.Held{}, err
			}
			owner := mutex.IsOwner()
			return driver.Held{
				Token: owner.GetCompare().GetCreateRevision(),
				Lost:  session.Ctx().Done(),
				Release: func(ctx context.Context) error {
					// Unlock succeeds even if the lock was lost.
					return errors.Join(session.Ctx().Err(), mutex.Unlock(ctx))
				},
			}, nil
		},
	})
}
