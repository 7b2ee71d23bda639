package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// This file has what a sandbox does for clients in other processes, which etcdlab does not control.

// LockFolder is what Python's etcd3 and etcd3gw put before the name of a lock.
const LockFolder = "/locks/"

// foreign is what such clients have been seen to leave in etcd.
type foreign struct {
	once sync.Once
	// prefixes are the sandbox's prefix, with whatever a client has put before it.
	prefixes sync.Map
	// leases were seen on keys. They may serve something else too.
	leases sync.Map
}

// Adopt is the hook of somebody else's client. It has the sandbox remove the leases that the
// client is granted, and the keys that it names after the sandbox's prefix. It also puts the
// client's writes under the quota guard.
func (s *Sandbox) Adopt(m wire.Message) error {
	if lease, granted := m.Granted(); granted {
		s.adopt(lease)
	}
	for put := range m.Puts() {
		if before, _, found := strings.Cut(put.Key, s.Prefix); found {
			s.foreign.prefixes.LoadOrStore(before+s.Prefix, nil)
		}
	}
	if guard := s.lab.quota; guard != nil {
		return guard.see(m)
	}
	return nil
}

// AdoptForeign has the sandbox clean up after a command whose messages Adopt may not get to see,
// because it speaks TLS or goes round its link. Call it before such a command starts.
func (s *Sandbox) AdoptForeign() (err error) {
	s.foreign.once.Do(func() {
		var watching sync.WaitGroup
		s.OnClose(func() {
			watching.Wait()
			s.removeForeign()
		})
		for _, prefix := range []string{s.Prefix, LockFolder + s.Prefix} {
			s.foreign.prefixes.Store(prefix, nil)
			if s.lab.config.Secure != nil && err == nil {
				err = s.watchLeases(prefix, &watching)
			}
		}
	})
	return err
}

func (s *Sandbox) watchLeases(prefix string, watching *sync.WaitGroup) error {
	now, err := s.lab.admin.Get(s.ctx, s.Prefix, clientv3.WithCountOnly())
	if err != nil {
		return err
	}
	watching.Go(func() {
		for response := range s.lab.admin.Watch(s.ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(now.Header.Revision+1)) {
			for _, event := range response.Events {
				s.foreign.leases.Store(clientv3.LeaseID(event.Kv.Lease), nil)
			}
		}
	})
	return nil
}

func (s *Sandbox) removeForeign() {
	client := s.lab.admin
	for prefix := range s.foreign.prefixes.Range {
		s.lab.tidyIfAllowed(func(ctx context.Context) error {
			deleted, err := client.Delete(ctx, prefix.(string), clientv3.WithPrefix(), clientv3.WithPrevKV())
			if err == nil {
				for _, key := range deleted.PrevKvs {
					s.foreign.leases.Store(clientv3.LeaseID(key.Lease), nil)
				}
			}
			return err
		})
	}
	s.foreign.leases.Delete(clientv3.NoLease)
	for lease := range s.foreign.leases.Range {
		s.lab.tidyIfAllowed(func(ctx context.Context) error {
			// A lease that still has keys serves something else too.
			state, err := client.TimeToLive(ctx, lease.(clientv3.LeaseID), clientv3.WithAttachedKeys())
			if err == nil && state.TTL >= 0 && len(state.Keys) == 0 {
				s.adopt(state.ID)
			}
			return err
		})
	}
}

// tidyIfAllowed leaves it to the rest of the sandbox's clean-up to report that etcd is away.
func (l *Lab) tidyIfAllowed(request func(context.Context) error) {
	_ = l.tidy(func(ctx context.Context) error { return unless(request(ctx), rpctypes.ErrPermissionDenied) })
}

// Environ returns the environment for somebody else's command, without the named variables.
func (s *Sandbox) Environ(unset ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(unset, name) || s.lab.bypassesLink(name)
	})
	if config := s.lab.config; config.Passwords {
		env = append(env, "ETCDCTL_USER="+config.Auth.Username, "ETCDCTL_PASSWORD="+config.Auth.Password)
	}
	return env
}

// bypassesLink reports whether an environment variable would send a command past its link, or make etcd refuse it.
func (l *Lab) bypassesLink(name string) bool {
	setting, forEtcdctl := strings.CutPrefix(name, "ETCDCTL_")
	if !forEtcdctl {
		return slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "grpc_proxy"}, strings.ToLower(name))
	}
	ourOwn := len(l.config.Endpoints) == 0 // the user's certificates and login are for another cluster
	return ourOwn || slices.Contains([]string{"ENDPOINTS", "DISCOVERY_SRV", "DISCOVERY_SRV_NAME", "API"}, setting)
}

// Redact takes etcd's password out of somebody else's text, which may end up in a result file.
func (s *Sandbox) Redact(text string) string {
	if auth := s.lab.config.Auth; auth != nil && auth.Password != "" {
		return strings.ReplaceAll(text, auth.Password, "(password)")
	}
	return text
}

// ListenUnix returns a new socket in the lab's folder.
func (s *Sandbox) ListenUnix() (net.Listener, error) {
	listener, err := net.Listen("unix", filepath.Join(s.lab.workspace.Folder, rand.Text()[:10]))
	if err != nil {
		return nil, fmt.Errorf("no socket for the job (%w); set TMPDIR to a folder with a short path", errors.Unwrap(err))
	}
	return listener, nil
}

// NewFolder returns an empty folder that goes with the sandbox. Its owner may hand it to another user,
// as a database does that refuses to run as root.
func (s *Sandbox) NewFolder() (string, error) {
	if err := os.Chmod(s.lab.workspace.Folder, 0o711); err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp(s.lab.workspace.Folder, "")
	if err == nil {
		s.OnClose(func() { _ = os.RemoveAll(folder) }) // What this misses goes with the lab's folder.
	}
	return folder, err
}

// Output runs a short command of somebody else's, as proc.Workspace.Output does.
func (s *Sandbox) Output(ctx context.Context, args []string) ([]byte, error) {
	return s.lab.workspace.Output(ctx, args, s.Environ())
}
