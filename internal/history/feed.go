package history

import "fmt"

// Feed is what one watcher got of a series of writes, which are numbered from 1.
type Feed struct {
	latest int
	fault  string // the first
}

// Receive records an event, and reports whether it is later than all before it.
func (f *Feed) Receive(write int) (news bool) {
	if write != f.latest+1 && f.fault == "" {
		f.fault = fmt.Sprintf("got write %d when write %d was due", write, f.latest+1)
	}
	news = write > f.latest
	f.latest = max(f.latest, write)
	return news
}

// CompleteInOrder judges whether each watcher got every write, once and in order.
func CompleteInOrder(feeds []Feed, writes int) Judgement {
	for i, feed := range feeds {
		switch {
		case feed.fault != "":
			return Violated("watcher %d %s", i+1, feed.fault)
		case feed.latest != writes:
			return Violated("watcher %d got %d of %d writes", i+1, feed.latest, writes)
		}
	}
	if len(feeds) == 0 || writes < 2 {
		return Unknown("it takes a watcher and two writes to show an order")
	}
	return Held("%d events: each watcher got all %d writes, once and in order", len(feeds)*writes, writes)
}
