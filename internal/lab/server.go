package lab

import (
	"encoding/json"
	"errors"
	"net"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
)

// The cues that a built-in member obeys.
const (
	cueCut  CueName = "cut"
	cueMend CueName = "mend"
)

// runMember is the child's side: etcd itself, until it is killed.
func runMember(configPath string) error {
	conn, err := net.FileConn(os.NewFile(3, "line"))
	if err != nil {
		return err
	}
	config, err := embed.ConfigFromFile(configPath)
	if err != nil {
		return err
	}
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	line := newLine(conn, func() error { return errHungUp })
	line.listenToLab(json.NewDecoder(conn))
	go obey(line, etcd.Server)
	select {
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("the server stopped")
	}
}

func obey(line *Line, server *etcdserver.EtcdServer) {
	for cue := range line.cues {
		for _, peer := range server.Cluster().Members() {
			if cue.Name == cueCut {
				server.CutPeer(peer.ID)
			} else {
				server.MendPeer(peer.ID)
			}
		}
		_ = line.Say(cue) // it fails only once the lab is gone
	}
}
