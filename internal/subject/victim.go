package subject

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/session"
)

// victimConfig is the first line that a victim reads. It may hold a password, so it does not go on the
// command line or in the environment, where others could read it.
type victimConfig struct {
	Access   lab.Access
	Params   Params
	LeaseDir string
}

// startVictim runs a linked-in subject's client in a process of its own: etcdlab again.
func startVictim(ctx context.Context, c *Client, options Options) error {
	leaseDir, err := c.leaseDir()
	if err != nil {
		return err
	}
	process, conn, err := c.sandbox.StartChild(victimPart, c.subject.Name)
	if err != nil {
		return err
	}
	r := newRemote(c.sandbox.Context(), conn, wire.Join(c.sandbox.AdoptRequested, c.hook(options)))
	c.Process, c.acquire = process, r.acquire
	go func() {
		defer conn.Close()
		r.listen(conn, func(mistake error) {
			if mistake != nil {
				c.sandbox.Fail(fmt.Errorf("the victim %w", mistake))
			} else if exit := process.Wait(); process.Crashed() {
				c.failTrial(exit)
			}
		})
	}()
	// Closing the sandbox waits for the victim's last lines, which may name a lease to revoke.
	c.sandbox.OnClose(func() {
		process.Close()
		<-r.ended.Done()
	})
	if err := json.NewEncoder(conn).Encode(victimConfig{c.sandbox.Access(options.Via...), options.Params, leaseDir}); err != nil {
		return err
	}
	select {
	case <-r.ready:
		return nil
	case <-c.sandbox.Context().Done():
		return context.Cause(c.sandbox.Context())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// runVictim is the child's side.
func runVictim(s Subject) error {
	conn, err := net.FileConn(os.NewFile(3, "etcdlab"))
	if err != nil {
		return err
	}
	lines, c := bufio.NewScanner(conn), &child{out: conn}
	lines.Scan()
	var brief victimConfig
	if err := json.Unmarshal(lines.Bytes(), &brief); err != nil {
		return err
	}
	client, err := brief.Access.Connect(lab.Tap(c.forward))
	if err != nil {
		return err
	}
	opened, err := s.Form.(Library)(context.Background(), Connection{client, session.NewKeeperWith(client, session.WithLeaseDir(brief.LeaseDir))}, brief.Params)
	if err != nil {
		return err
	}
	c.say(clock.Now(), driver.VerbReady, s.Name)
	return c.serve(lines, opened)
}
