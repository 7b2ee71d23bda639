// Command queue is a sound queue lock on etcd's client, served as a driver. Each mutant of it in
// ../testdata replaces a few of its lines, so a change here may need one there.
//
// It keeps the seven promises, but does not notice a restore of etcd from a backup.
//
// usage: queue HOST:PORT,... TTL
package main

import (
	"log"
	"os"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/driver"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: queue HOST:PORT,... TTL")
	}
	ttl, err := time.ParseDuration(os.Args[2] + "s")
	if err != nil {
		log.Fatal(err)
	}
	e := &etcd{endpoints: strings.Split(os.Args[1], ","), limit: min(ttl/4, 2*time.Second)}
	e.dial()
	l := &locker{etcd: e, ttl: ttl}
	err = driver.Serve(driver.Lock{
		Name:      "queue",
		Abilities: []driver.Ability{driver.Token, driver.Lost, driver.Cancel, driver.Concurrent, driver.FIFO},
		Acquire:   l.acquire,
	})
	if err != nil {
		log.Fatal(err)
	}
}
