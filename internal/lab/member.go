package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
	"github.com/etcdlab/etcdlab/internal/lab/tether"
)

// ReservedDescriptors is how many file descriptors a member keeps for its own files. Its clients get the rest.
const ReservedDescriptors = 150

// Member is an etcd server that the lab started.
type Member struct {
	// Process is replaced by Restart.
	*proc.Process
	Name string
	// Endpoint is the host:port for clients: clientAddress itself, or else a link that delays.
	Endpoint string

	lab             *Lab
	id              uint64
	clientAddress   string
	client          *clientv3.Client // to this member alone, without a delay
	control         net.Conn         // carries orders to the built-in etcd
	disk            *proc.Disk       // nil if the member uses the real disk directly
	electionTimeout time.Duration    // 0 unless it differs from the others'
	// Peers dial peerURL, which is peerAddress itself, or else peerLink in front of it.
	peerAddress, peerURL string
	peerLink             *link.Link
}

// memberConfig is etcd's own configuration file, which every version from 3.4 reads. Whatever it
// leaves out keeps etcd's default.
type memberConfig struct {
	Name                string   `json:"name"`
	DataDir             string   `json:"data-dir"`
	ListenClientURLs    string   `json:"listen-client-urls"`
	AdvertiseClientURLs string   `json:"advertise-client-urls"`
	ListenPeerURLs      string   `json:"listen-peer-urls"`
	AdvertisePeerURLs   string   `json:"initial-advertise-peer-urls"`
	InitialCluster      string   `json:"initial-cluster"`
	State               string   `json:"initial-cluster-state"`
	Token               string   `json:"initial-cluster-token"`
	Heartbeat           int64    `json:"heartbeat-interval"`
	ElectionTimeout     int64    `json:"election-timeout"`
	Tokens              string   `json:"auth-token"`
	BcryptCost          int      `json:"bcrypt-cost,omitempty"`
	Quota               int64    `json:"quota-backend-bytes"`
	Logger              string   `json:"logger"`
	LogLevel            string   `json:"log-level"`
	LogOutputs          []string `json:"log-outputs"`
}

// newMember picks the addresses of a member, and lists it. A clientPort of 0 takes any free one.
func (l *Lab) newMember(clientPort int) (m *Member, err error) {
	conditions := l.config.Conditions
	m = &Member{Name: fmt.Sprintf("m%d", len(l.Members())+1), lab: l}
	if m.Endpoint, err = addressAt(clientPort); err != nil {
		return nil, err
	}
	if m.clientAddress = m.Endpoint; conditions.RTT > 0 {
		if m.clientAddress, _, err = l.behindLink(m.Endpoint, conditions.RTT); err != nil {
			return nil, err
		}
	}
	if m.peerAddress, err = FreeAddress(); err != nil {
		return nil, err
	}
	if m.peerURL = "http://" + m.peerAddress; l.config.Partitions || conditions.PeerRTT > 0 {
		if m.peerAddress, m.peerLink, err = l.behindLink(m.peerAddress, conditions.PeerRTT); err != nil {
			return nil, err
		}
	}
	if l.config.DiskStalls || conditions.FSync > 0 {
		if m.disk, err = proc.NewDisk(conditions.FSync); err != nil {
			return nil, err
		}
	}
	m.client, err = (access{}).connect(l.open, Via(m.clientAddress), quickReconnect, Dial(grpc.WithChainUnaryInterceptor(l.borrowLogin)))
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = append(l.members, m)
	return m, nil
}

// behindLink has a link listen at the address that others will dial, and returns the address to which it leads.
func (l *Lab) behindLink(public string, roundTrip time.Duration) (private string, front *link.Link, err error) {
	if private, err = FreeAddress(); err != nil {
		return "", nil, err
	}
	if front, err = link.NewAt(l.open, public, private); err != nil {
		return "", nil, err
	}
	front.Delay(roundTrip / 2)
	return private, front, nil
}

// Lab returns the lab that started the member.
func (m *Member) Lab() *Lab { return m.lab }

func (m *Member) dataDir() string { return filepath.Join(m.lab.workspace.Folder, m.Name) }

// configure writes the member's configuration file. state says whether the cluster is "new" or "existing".
func (m *Member) configure(state string) error {
	var peers []string
	for _, peer := range m.lab.Members() {
		peers = append(peers, peer.Name+"="+peer.peerURL)
	}
	conditions := m.lab.config.Conditions
	conditions.ElectionTimeout = cmp.Or(m.electionTimeout, conditions.ElectionTimeout)
	config, err := json.Marshal(memberConfig{
		Name: m.Name, DataDir: m.dataDir(),
		ListenClientURLs: "http://" + m.clientAddress, AdvertiseClientURLs: "http://" + m.Endpoint,
		ListenPeerURLs: "http://" + m.peerAddress, AdvertisePeerURLs: m.peerURL,
		InitialCluster: strings.Join(peers, ","), State: state, Token: m.lab.id,
		Heartbeat: conditions.HeartbeatInterval().Milliseconds(), ElectionTimeout: conditions.Election().Milliseconds(),
		Tokens: m.lab.tokens, BcryptCost: m.lab.config.BcryptCost, Quota: m.lab.config.Quota,
		Logger: "zap", LogLevel: "error", LogOutputs: []string{"stderr"},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(m.dataDir()+".json", config, 0o600)
}

// SetElectionTimeout gives this member alone another election timeout, from its next start on.
func (m *Member) SetElectionTimeout(d time.Duration) error {
	m.electionTimeout = d
	return m.configure("existing")
}

func (m *Member) start() (err error) {
	l, configPath := m.lab, m.dataDir()+".json"
	args := []string{l.config.EtcdBin, "--config-file", configPath}
	if l.config.EtcdBin == "" {
		if args, err = ChildArgs("member", configPath); err != nil {
			return err
		}
	}
	conn, theirs, err := tether.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	process, err := l.workspace.Start(proc.Command{Name: "etcd", Args: args, Files: []*os.File{theirs}, Disk: m.disk})
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.control != nil {
		_ = m.control.Close()
	}
	m.Process, m.control = process, conn
	return nil
}

// ID is what etcd calls the member in the headers of its replies.
func (m *Member) ID() uint64 { return m.id }
