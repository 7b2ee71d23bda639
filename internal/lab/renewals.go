package lab

import (
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/wire"
)

// OnRenewal calls renewed whenever etcd acknowledges the renewal of one of the client's leases.
func OnRenewal(renewed func(clock.Instant)) Option {
	return onRenewal(func(clock.Instant, uint64) { renewed(clock.Now()) })
}

// OnRenewalBy is OnRenewal for those who want the ID of the member that answered.
func OnRenewalBy(renewed func(member uint64)) Option {
	return onRenewal(func(_ clock.Instant, member uint64) { renewed(member) })
}

// OnRenewalSent is OnRenewal with the moment of the request. etcd's promise dates from no earlier
// than that, whereas a stalled disk can hold up its reply for seconds.
func OnRenewalSent(renewed func(sent clock.Instant)) Option {
	return onRenewal(func(sent clock.Instant, _ uint64) { renewed(sent) })
}

func onRenewal(renewed func(sent clock.Instant, member uint64)) Option {
	return Tap(func(m wire.Message) error {
		if renewal, ok := m.Renewed(); ok {
			renewed(renewal.Sent, renewal.Member)
		}
		return nil
	})
}
