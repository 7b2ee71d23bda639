package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

const password = "open:sesame"

// secured is an etcd that wants a client certificate and a user. Its own certificate is for
// localhost, and not for 127.0.0.1. The user "worker" may touch only team/.
type secured struct {
	endpoint string
	folder   string
	root     *clientv3.Client
}

// These leave the cluster as it was, so they share one.
func TestSecuredCluster(t *testing.T) {
	skipIfShort(t, "runs many commands in turn, on an etcd that the race detector would slow down")
	onEachEtcd(t, func(t *testing.T, etcd secured) {
		t.Run("each way of being turned away is named", func(t *testing.T) { eachWayOfBeingTurnedAwayIsNamed(t, etcd) })
		t.Run("lock works and names a wrong CA", func(t *testing.T) { lockWorksOverTLSAndNamesAWrongCA(t, etcd) })
		t.Run("the guard and the reaper log in", func(t *testing.T) { guardAndReaperLogIn(t, etcd) })
		t.Run("a socket is checked against its name", func(t *testing.T) { socketWithTLSIsCheckedAgainstItsName(t, etcd) })
	})
}

// onEachEtcd runs a test against the built-in etcd, and against an older one.
func onEachEtcd(t *testing.T, test func(*testing.T, secured)) {
	t.Parallel()
	t.Run("built-in", func(t *testing.T) {
		t.Parallel()
		test(t, startSecured(t, func(config string) { startEmbedded(t, config) }))
	})
	t.Run("older", func(t *testing.T) {
		skipIfShort(t, "repeats the test on a second etcd")
		t.Parallel()
		program := labtest.OlderEtcd(t)
		test(t, startSecured(t, func(config string) {
			etcd := exec.CommandContext(t.Context(), program, "--config-file", config)
			if err := etcd.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = etcd.Wait() })
		}))
	})
}

func startEmbedded(t *testing.T, config string) *embed.Etcd {
	server := must.Get(embed.StartEtcd(must.Get(embed.ConfigFromFile(config))))
	t.Cleanup(server.Close)
	return server
}

func startSecured(t *testing.T, serve func(config string)) secured {
	port, peer := freePort(), "http://127.0.0.1:"+freePort()
	s := secured{endpoint: "localhost:" + port, folder: t.TempDir()}
	ca := s.issue("ca", nil)
	for _, name := range []string{"localhost", "root", "worker", "nobody"} {
		s.issue(name, ca)
	}
	s.issue("stranger", s.issue("other-ca", nil))
	serve(s.write("etcd.json", must.Get(json.Marshal(map[string]any{
		"name": "secured", "data-dir": s.file("data"), "initial-cluster": "secured=" + peer,
		"listen-peer-urls": peer, "initial-advertise-peer-urls": peer,
		"listen-client-urls": "https://127.0.0.1:" + port, "advertise-client-urls": "https://" + s.endpoint,
		"bcrypt-cost": 4, "enable-grpc-gateway": false, "logger": "zap", "log-level": "fatal",
		"client-transport-security": map[string]any{
			"client-cert-auth": true, "trusted-ca-file": s.file("ca.pem"),
			"cert-file": s.file("localhost.pem"), "key-file": s.file("localhost.key"),
		},
	}))))

	config := must.Get(clientv3.NewClientConfig(&clientv3.ConfigSpec{
		Endpoints: []string{s.endpoint},
		Secure:    &clientv3.SecureConfig{Cacert: s.file("ca.pem"), Cert: s.file("root.pem"), Key: s.file("root.key")},
	}, nil))
	config.Logger = zap.NewNop()
	s.root = must.Get(clientv3.New(*config))
	t.Cleanup(func() { _ = s.root.Close() })
	ctx := labtest.Context(t)
	for _, user := range []string{"root", "worker"} {
		must.Get(s.root.RoleAdd(ctx, user))
		must.Get(s.root.UserAdd(ctx, user, password))
		must.Get(s.root.UserGrantRole(ctx, user, user))
	}
	must.Get(s.root.RoleGrantPermission(ctx, "worker", "team/", clientv3.GetPrefixRangeEnd("team/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must.Get(s.root.RoleGrantPermission(ctx, "worker", "news/", clientv3.GetPrefixRangeEnd("news/"), clientv3.PermissionType(clientv3.PermRead)))
	must.Get(s.root.AuthEnable(ctx))
	return s
}

// as returns the flags of a client that shows the named certificate.
func (s secured) as(name string) []string {
	return []string{
		"--endpoints=https://" + s.endpoint, "--prefix=team",
		"--cacert=" + s.file("ca.pem"), "--cert=" + s.file(name+".pem"), "--key=" + s.file(name+".key"),
	}
}

func (s secured) file(name string) string { return filepath.Join(s.folder, name) }

func (s secured) write(name string, content []byte) string {
	return must.Get(s.file(name), os.WriteFile(s.file(name), content, 0o600))
}

type identity struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// issue writes name.pem and name.key. Without a signer, they are a CA's.
func (s secured) issue(name string, signer *identity) *identity {
	id := &identity{key: must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotAfter: time.Now().Add(time.Hour), IsCA: signer == nil, BasicConstraintsValid: true,
	}}
	if signer == nil {
		signer = id
	}
	signed := must.Get(x509.CreateCertificate(rand.Reader, id.certificate, signer.certificate, id.key.Public(), signer.key))
	s.write(name+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	s.write(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(id.key))}))
	return id
}

func freePort() string {
	_, port, _ := net.SplitHostPort(must.Get(lab.FreeAddress()))
	return port
}
