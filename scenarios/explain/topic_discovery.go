package explain

import (
	"cmp"
	"strings"

	"github.com/etcdlab/etcdlab/discovery"
)

var discoveryTopic = Topic{Name: "discovery", Summary: "services that register, and clients that find them", script: func(d *demo) []step {
	one, two, client := d.client("one"), d.client("two"), d.client("client")
	var ofOne *discovery.Registration
	var awaitList func(string) error
	return []step{
		{"A client wants the instances of a service named api (discovery.Follow). It lists the keys under api/, and watches them from that revision, so that it misses nothing.",
			func() error {
				awaitList = follow(client, "has the addresses", discovery.Follow(d.ctx, client.Client, "api"), addresses)
				return awaitList("none")
			}},
		{"Instance one starts (discovery.Register). It puts its address on a lease, in the format that etcd's gRPC resolver reads, and watches the key, to put it back if it is lost.",
			func() (err error) {
				if ofOne, err = discovery.Register(d.ctx, one.keeper, "api", discovery.Instance{Addr: "one:80"}, longTTL); err != nil {
					return err
				}
				return awaitList("one:80")
			}},
		{"Instance two does the same, and the client has a choice.",
			func() error {
				if _, err := discovery.Register(d.ctx, two.keeper, "api", discovery.Instance{Addr: "two:80"}, shortTTL); err != nil {
					return err
				}
				return awaitList("one:80, two:80")
			}},
		{"Instance one shuts down cleanly. It revokes its lease, and the client knows at once.",
			func() error {
				if err := ofOne.Close(d.ctx); err != nil {
					return err
				}
				return awaitList("two:80")
			}},
		{"Instance two falls silent, as if it had crashed. Until its lease expires, the client goes on calling a dead address, so it has to be ready for calls that fail.",
			func() error {
				if err := two.fallSilent("api/", 0); err != nil {
					return err
				}
				return awaitList("none")
			}},
	}
}}

func addresses(instances []discovery.Instance) string {
	var all []string
	for _, instance := range instances {
		all = append(all, instance.Addr)
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}
