package lab

import (
	"net"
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
