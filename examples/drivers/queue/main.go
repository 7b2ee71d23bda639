// Command queue is a driver for etcdlab's own queued lock.
//
//	go build -o queue-driver ./examples/drivers/queue
//	etcdlab check --driver './queue-driver {endpoints} {ttl}'
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: queue-driver HOST:PORT,... TTL")
	}
	if err := run(strings.Split(os.Args[1], ","), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(endpoints []string, seconds string) error {
	ttl, err := time.ParseDuration(seconds + "s")
	if err != nil {
		return err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer client.Close()
	keeper := session.NewKeeperWith(client, session.WithLeaseDir(os.Getenv("ETCDLAB_LEASE_DIR")))
	defer keeper.Close()

	// A session that has ended stays so, and the next acquisition needs a new one.
	var mu sync.Mutex
	var current *session.Session
	live := func(ctx context.Context) (s *session.Session, err error) {
		mu.Lock()
		defer mu.Unlock()
		if current == nil || current.Err() != nil {
			current, err = keeper.Open(ctx, ttl)
		}
		return current, err
	}

	return driver.Serve(driver.Lock{
		Name:      "go-queue",
		Abilities: []driver.Ability{driver.Token, driver.Lost, driver.Cancel, driver.Concurrent, driver.FIFO},
		Acquire: func(ctx context.Context, name string) (driver.Held, error) {
			s, err := live(ctx)
			if err != nil {
				return driver.Held{}, err
			}
			held, err := locks.New(s, name).Acquire(ctx)
			if err != nil {
				return driver.Held{}, err
			}
			return driver.Held{Token: int64(held.Token()), Lost: held.Context().Done(), Release: held.Release}, nil
		},
	})
}
