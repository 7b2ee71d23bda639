package lab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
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
		if tryBind(port) == nil {
			return loopback(port), nil
		}
	}
	return "", errors.New("found no free port on 127.0.0.1")
}

// FreeAddress returns a loopback address that nobody listens on, and that no lab will take.
func FreeAddress() (string, error) { return ports.pick() }

// addressAt returns the loopback address of a port, if that is free. For port 0 it picks one.
func addressAt(port int) (string, error) {
	if port == 0 {
		return FreeAddress()
	}
	if err := tryBind(port); err != nil {
		return "", fmt.Errorf("port %d is not free, so choose another: %w", port, err)
	}
	return loopback(port), nil
}

// tryBind keeps children from starting meanwhile. One that did would have a copy of the socket, and
// so keep the port taken, until it ran its program.
func tryBind(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	return errors.Join(
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}),
		syscall.Close(socket))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
