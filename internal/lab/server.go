package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
)

// order is a byte that the lab sends to a built-in member, which echoes it once it has obeyed.
type order byte

const (
	cutPeers  order = 'c'
	mendPeers order = 'm'
)

func (m *Member) send(ctx context.Context, o order) error {
	_ = m.control.SetDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = m.control.SetDeadline(time.Now()) })()
	message := []byte{byte(o)}
	_, err := m.control.Write(message)
	if err == nil {
		_, err = io.ReadFull(m.control, message)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s takes no orders: %w", m.Name, m.Wait())
	}
}

// runMember is the child's side: the built-in etcd. On SIGTERM it shuts down as etcd's own program does.
func runMember(configPath string) error {
	control, err := net.FileConn(os.NewFile(3, "control"))
	if err != nil {
		return err
	}
	config, err := embed.ConfigFromFile(configPath)
	if err != nil {
		return err
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	go obey(control, etcd.Server)
	select {
	case <-terminated:
		etcd.Close()
		return errors.New("stopped by SIGTERM")
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("the server stopped")
	}
}

func obey(control net.Conn, server *etcdserver.EtcdServer) {
	for message := make([]byte, 1); ; {
		if _, err := control.Read(message); err != nil {
			return
		}
		for _, peer := range server.Cluster().Members() {
			if order(message[0]) == cutPeers {
				server.CutPeer(peer.ID)
			} else {
				server.MendPeer(peer.ID)
			}
		}
		_, _ = control.Write(message) // it fails only once the lab is gone
	}
}
