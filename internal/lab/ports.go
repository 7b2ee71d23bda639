package lab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Members get ports below the kernel's ephemeral range, where no outgoing connection can take one before etcd does.
const (
	lowestPort    = 12000
	portCount     = 20000
	portsPerBlock = 100
)

// portPicker keeps two clusters from picking one port while it is unused: before a member has started,
// or while it is dead. It hands ports out in turn, and keeps other etcdlab processes out of each block
// that it uses by holding the block's first UDP port.
type portPicker struct {
	mu     sync.Mutex
	next   int
	blocks map[int]net.PacketConn
}

var ports = &portPicker{next: rand.IntN(portCount), blocks: map[int]net.PacketConn{}}

func (p *portPicker) pick() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range portCount {
		p.next++
		port := lowestPort + p.next%portCount
		if block := port - port%portsPerBlock; p.blocks[block] == nil {
			held, err := net.ListenPacket("udp", loopback(block))
			if err != nil {
				continue
			}
			p.blocks[block] = held
		}
		if address, err := freeAddress(port); err == nil {
			return address, nil
		}
	}
	return "", errors.New("found no free port on 127.0.0.1")
}

// freeAddress returns a loopback address that nobody listens on. For port 0 it picks one.
func freeAddress(port int) (string, error) {
	if port == 0 {
		return ports.pick()
	}
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return "", fmt.Errorf("port %d is not free, so choose another: %w", port, err)
	}
	return loopback(port), listener.Close()
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
