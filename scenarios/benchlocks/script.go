// Package benchlocks lets threads take turns at one lock or many, times them, and judges each name's
// exclusion and order.
package benchlocks

import (
	"fmt"
	"strconv"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// FreshNames is the most that Script.Names may be. It stands for names that are never used twice.
const FreshNames = 1_000_000_000

// Script is some threads at one kind of lock.
type Script struct {
	Lock subject.Subject
	Pace load.Pace
	// Hold is the time spent inside the lock.
	TTL, Hold, Backoff time.Duration
	// Reads is the share of acquisitions that a read-write lock makes as a reader.
	Reads float64
	// The threads share the sessions, and those of a linked-in lock share the connections.
	Names, Sessions, Connections int
	// Timeout replaces the usual time limit, unless it is 0.
	Timeout time.Duration
}

func (s Script) allThreads() int      { return max(s.Pace.Workers, 1) * s.Pace.Threads }
func (s Script) sharesSessions() bool { return s.Sessions < s.Pace.Threads }
func (s Script) hasReaders() bool     { return s.Lock.Can(subject.Readers) && s.Reads > 0 }

// processes is 0 for a lock that is linked in.
func (s Script) processes() int { return min(s.Lock.Cost(), 1) * s.Sessions }

// Check fails if the lock cannot be run that way.
func (s Script) Check() error {
	concurrent := s.Lock.Can(subject.Concurrent)
	switch {
	case s.sharesSessions() && !concurrent:
		return fmt.Errorf("threads cannot share a session of %s, because its driver does not have the ability concurrent; leave out --sessions", s.Lock.Name)
	case s.processes() <= runner.MaxProcesses:
		return nil
	case concurrent:
		return fmt.Errorf("each session of %s is a process, and etcdlab starts at most %d; let the threads share them with --sessions %[2]d or fewer", s.Lock.Name, runner.MaxProcesses)
	default:
		return fmt.Errorf("each thread of %s is a process, and etcdlab starts at most %d; use --threads %[2]d or fewer", s.Lock.Name, runner.MaxProcesses)
	}
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	// A client may have a second connection for its renewals, and a driver's go through a link.
	connections := 2 * min(s.Connections, s.Sessions)
	if s.processes() > 0 {
		connections = 6 * s.processes()
	}
	return runner.Case{
		Params: s.params(), TTL: s.TTL, Limit: s.limit(conditions),
		Processes: s.Lock.Cost() * s.Sessions, Connections: connections, Run: s.run,
	}
}

// params leaves out those that results of the first release do not have, unless they were changed.
func (s Script) params() report.Params {
	params := report.Params{
		"lock": s.Lock.Name, "threads": strconv.Itoa(s.Pace.Threads),
		"hold": s.Hold.String(), "backoff": s.Backoff.String(), "ttl": s.TTL.String(), "connections": strconv.Itoa(s.Connections),
	}
	if s.Pace.Duration > 0 {
		params["duration"] = s.Pace.Duration.String()
	} else {
		params["iterations"] = strconv.Itoa(s.Pace.Iterations)
	}
	if s.Names > 1 {
		params["names"] = strconv.Itoa(s.Names)
	}
	if s.sharesSessions() {
		params["sessions"] = strconv.Itoa(s.Sessions)
	}
	if s.Lock.Can(subject.Readers) {
		params["reads"] = fmt.Sprint(s.Reads)
	}
	if s.Pace.Rate > 0 {
		params["rate"] = strconv.FormatFloat(s.Pace.Rate, 'f', -1, 64)
	}
	return params
}

// limit allows for the slowest known behaviour: stock's 100 ms a round, a slow disk's 20 ms a turn, and
// a driver that takes a second to start and polls once a second.
func (s Script) limit(conditions lab.Conditions) time.Duration {
	if s.Timeout > 0 {
		return s.Timeout
	}
	turn := 20*time.Millisecond + 2*conditions.Commit()
	if s.processes() > 0 {
		turn += time.Second
	}
	round := 100*time.Millisecond + s.Backoff + time.Duration(s.allThreads())*(s.Hold+turn)
	fixed := conditions.Scale(30*time.Second) + (warmUpCommits+timedCommits)*conditions.Commit() + s.markedLimit(turn) + s.Pace.Duration
	seconds := fixed.Seconds() + float64(s.Pace.Iterations+2)*round.Seconds() + s.Pace.DueAfter(int64(s.allThreads()*s.Pace.Iterations)).Seconds()
	return time.Duration(min(seconds, runner.LongestTrial.Seconds())) * time.Second
}
