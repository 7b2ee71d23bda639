package runner

import "testing"

func TestReferenceVouchesOnlyForThisMachine(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"127.0.0.1:2379": false, "[::1]:2379": false, "localhost:2379": false, "unix:///run/etcd.sock": false,
		"192.0.2.1:2379": true, "etcd.example:2379": true,
	} {
		if got := remote(endpoint); got != want {
			t.Errorf("%s: remote is %v", endpoint, got)
		}
	}
}
