package lab

import (
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
)

func TestTwoPickersThatStartAtOnePortNeverShareOne(t *testing.T) {
	pickers := []*portPicker{{blocks: map[int]net.PacketConn{}}, {blocks: map[int]net.PacketConn{}}}
	picked := map[string]bool{}
	for i := range 3 * portsPerBlock {
		address, err := pickers[i%2].pick()
		if err != nil || picked[address] {
			t.Fatalf("pick %d gave %q again, or failed: %v", i, address, err)
		}
		picked[address] = true
	}
}

func TestPickedPortIsFreeWhileChildrenStart(t *testing.T) {
	var starting sync.WaitGroup
	var started atomic.Int64
	for range 4 {
		starting.Go(func() {
			for started.Add(1) < 100 {
				if err := exec.Command("true").Run(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer starting.Wait()
	// Each port is used once, since a child can hold on to the test's own listener too.
	for i := 0; i < 5*portsPerBlock && started.Load() < 100; i++ {
		address, err := FreeAddress()
		if err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
