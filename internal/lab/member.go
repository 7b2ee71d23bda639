package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"go.etcd.io/etcd/server/v3/embed"
)

// Member is an etcd server that the lab started.
type Member struct {
	*Process
	Name     string
	Endpoint string // host:port for clients
	peerURL  string
}

// memberConfig is etcd's own configuration file, which every version from 3.4 reads. Whatever it
// leaves out keeps etcd's default: fsync, the heartbeat, the election timeout.
type memberConfig struct {
	Name                string   `json:"name"`
	DataDir             string   `json:"data-dir"`
	ListenClientURLs    string   `json:"listen-client-urls"`
	AdvertiseClientURLs string   `json:"advertise-client-urls"`
	ListenPeerURLs      string   `json:"listen-peer-urls"`
	AdvertisePeerURLs   string   `json:"initial-advertise-peer-urls"`
	InitialCluster      string   `json:"initial-cluster"`
	Token               string   `json:"initial-cluster-token"`
	Logger              string   `json:"logger"`
	LogLevel            string   `json:"log-level"`
	LogOutputs          []string `json:"log-outputs"`
}

// newMember picks the addresses of a member. A clientPort of 0 takes any free one.
func newMember(name string, clientPort int) (*Member, error) {
	endpoint, err := freeAddress(clientPort)
	if err != nil {
		return nil, err
	}
	peer, err := freeAddress(0)
	return &Member{Name: name, Endpoint: endpoint, peerURL: "http://" + peer}, err
}

func (l *Lab) startMember(m *Member, initialCluster string) error {
	config, err := json.Marshal(memberConfig{
		Name: m.Name, DataDir: filepath.Join(l.workspace.folder, m.Name),
		ListenClientURLs: "http://" + m.Endpoint, AdvertiseClientURLs: "http://" + m.Endpoint,
		ListenPeerURLs: m.peerURL, AdvertisePeerURLs: m.peerURL,
		InitialCluster: initialCluster, Token: l.id,
		Logger: "zap", LogLevel: "error", LogOutputs: []string{"stderr"},
	})
	if err != nil {
		return err
	}
	path := filepath.Join(l.workspace.folder, m.Name+".json")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	args := []string{l.config.EtcdBin, "--config-file", path}
	if l.config.EtcdBin == "" {
		if args, err = childArgs("member", path); err != nil {
			return err
		}
	}
	m.Process, err = l.workspace.start("etcd", args)
	return err
}

// runMember is the child's side: etcd itself, until it is killed.
func runMember(configPath string) error {
	config, err := embed.ConfigFromFile(configPath)
	if err != nil {
		return err
	}
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	select {
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("the server stopped")
	}
}

// freeAddress returns a loopback address that nobody listens on. For port 0 it picks one below
// the kernel's ephemeral range, where no outgoing connection can take it before etcd does.
func freeAddress(port int) (string, error) {
	if port != 0 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return "", fmt.Errorf("port %d is not free, so choose another: %w", port, err)
		}
		return address, listener.Close()
	}
	for range 100 {
		if address, err := freeAddress(12000 + rand.IntN(20000)); err == nil {
			return address, nil
		}
	}
	return "", errors.New("found no free port on 127.0.0.1")
}
