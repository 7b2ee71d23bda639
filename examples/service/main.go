// Command service campaigns for as long as it runs, and answers 200 at /leader while it leads.
//
//	go build -o service ./examples/service
//	etcdlab check --service './service --etcd {endpoints} --ttl {ttl}s --name {name} --listen 127.0.0.1:{port}' \
//	              --leading 'http://127.0.0.1:{port}/leader'
//
// With --broken it goes on leading after it has lost, and fails that check.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/session"
)

func main() {
	endpoints := flag.String("etcd", "127.0.0.1:2379", "etcd's endpoints, as a comma list")
	name := flag.String("name", "/service/leader", "the election's name")
	ttl := flag.Duration("ttl", 10*time.Second, "time to live of the lease")
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve /leader")
	broken := flag.Bool("broken", false, "go on leading after a loss")
	flag.Parse()

	var term atomic.Pointer[election.Leadership]
	http.HandleFunc("/leader", func(w http.ResponseWriter, _ *http.Request) {
		if t := term.Load(); t != nil && (t.Err() == nil || *broken) {
			fmt.Fprintf(w, "token=%d\n", t.Token())
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	go func() { log.Fatal(http.ListenAndServe(*listen, nil)) }()

	if err := campaign(strings.Split(*endpoints, ","), election.Candidate{Election: *name, Value: *listen, TTL: *ttl}, &term); err != nil {
		log.Fatal(err)
	}
}

// campaign resigns and returns on SIGTERM.
func campaign(endpoints []string, candidate election.Candidate, term *atomic.Pointer[election.Leadership]) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer client.Close()
	keeper := session.NewKeeperWith(client)
	defer keeper.Close()
	return election.Run(ctx, keeper, candidate, func(leading context.Context, won *election.Leadership) error {
		term.Store(won)
		log.Print("leading")
		<-leading.Done()
		log.Print("no longer leading: ", context.Cause(leading))
		return nil
	})
}
